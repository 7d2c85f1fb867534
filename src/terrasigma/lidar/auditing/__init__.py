"""How likely each delivered label is to be wrong, and what to look at first."""
