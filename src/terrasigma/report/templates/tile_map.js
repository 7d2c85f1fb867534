// Names the tile under the pointer, and finds one by name. Names are only ever set as text.
const [find, chosen, outline, tip] = ["find", "chosen", "outline", "tip"].map((id) =>
  document.getElementById(id),
);
const tiles = JSON.parse(document.getElementById("tile-data").textContent);
const map = outline.parentElement;
const [height, width] = tiles.shape;
const REACH = 6;
let kept = -1;
let matches = [];

const counted = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
const box = (k) => tiles.boxes.slice(4 * k, 4 * k + 4);

function figures(k) {
  const remark = tiles.remarkTexts[tiles.remarks[k]];
  if (tiles.points[k] < 0) return [remark];
  return [
    counted(tiles.points[k], "point"),
    tiles.shares[k].endsWith("%") ? `${tiles.shares[k]} expected wrong` : "not assessed",
    tiles.findings[k] && counted(tiles.findings[k], "finding"),
    remark && `problems: ${remark}`,
  ].filter(Boolean);
}

// The nearest within reach. Of several under the pointer, the one whose middle is nearest.
function tileAt(event) {
  const frame = map.getBoundingClientRect();
  const x = ((event.clientX - frame.left) / frame.width) * width;
  const y = ((event.clientY - frame.top) / frame.height) * height;
  const boxes = tiles.boxes;
  let [best, least] = [-1, REACH];
  for (let at = 0; at < boxes.length; at += 4) {
    if (!boxes[at + 2]) continue;
    const across = Math.abs(x - boxes[at] - boxes[at + 2] / 2);
    const down = Math.abs(y - boxes[at + 1] - boxes[at + 3] / 2);
    const outside = Math.max(across - boxes[at + 2] / 2, down - boxes[at + 3] / 2, 0);
    const distance = outside + (across + down) / 1e4;
    if (distance <= least) [best, least] = [at / 4, distance];
  }
  return best;
}

function show(k) {
  const [left, top, across, down] = box(k);
  outline.hidden = tip.hidden = k < 0 || !across;
  if (tip.hidden) return;
  const percent = (share) => `${100 * share}%`;
  outline.style.inset = [
    top / height,
    1 - (left + across) / width,
    1 - (top + down) / height,
    left / width,
  ].map(percent).join(" ");
  tip.textContent = [tiles.names[k], ...figures(k)].join("\n");
  // It slides with the tile from one side to the other, and so never leaves the map.
  const x = (left + across / 2) / width;
  const isAbove = top + down / 2 > height / 2;
  const y = (isAbove ? top : Math.min(top + down, top + height / 2)) / height;
  tip.style.left = percent(x);
  tip.style.top = percent(y);
  tip.style.translate = `${percent(-x)} ${isAbove ? "calc(-100% - 10px)" : "10px"}`;
}

function keep(k, remark = "") {
  kept = k;
  const parts = k < 0 ? [] : [tiles.names[k], ...figures(k), !box(k)[2] && "not on the map"];
  chosen.textContent = [...parts, remark].filter(Boolean).join(" · ");
  show(k);
}

function keepMatch(at) {
  if (!matches.length) return keep(-1, find.value.trim() && "No tile has that in its name");
  const total = matches.length.toLocaleString("en");
  keep(matches[at], matches.length > 1 && `${at + 1} of ${total}; Enter for the next`);
}

const folded = tiles.names.map((name) => name.toLowerCase());
find.hidden = tiles.names.length < 2;
find.addEventListener("input", () => {
  const sought = find.value.trim().toLowerCase();
  matches = sought ? [...folded.keys()].filter((k) => folded[k].includes(sought)) : [];
  // The shortest first, so that "12.laz" is not lost behind "112.laz".
  matches.sort((a, b) => folded[a].length - folded[b].length);
  keepMatch(0);
});
find.addEventListener("keydown", (event) => {
  if (event.key === "Enter") keepMatch((matches.indexOf(kept) + 1) % matches.length);
});
map.addEventListener("pointermove", (event) => show(tileAt(event)));
map.addEventListener("pointerleave", () => show(kept));
map.addEventListener("click", (event) => keep(tileAt(event)));
