"""The paper's five classes, and three more that keep the rest of a street out of them."""

NAMES = ("other", "pavement", "curb", "trunk", "crown", "lamp post", "verge", "sky")
OTHER, PAVEMENT, CURB, TRUNK, CROWN, LAMP_POST, VERGE, SKY = range(len(NAMES))
ASSETS = PAVEMENT, CURB, TRUNK, CROWN, LAMP_POST
# ASPRS codes where there is one, and the user's range where not. Sky has no points.
LAS_CODES = (1, 11, 64, 65, 5, 66, 2, 0)
