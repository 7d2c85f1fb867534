// A completed scan in 3D, with the places from which to scan next.

import { Viewer } from "./viewer.js";

const find = (id) => document.getElementById(id);
const scene = JSON.parse(find("scene").textContent);
const INK = "#16303d";
// A point is three floats, three bytes of its normal, and a byte: its colour, and on top a flag.
const bytes = Uint8Array.from(atob(scene.points), (letter) => letter.charCodeAt(0));
const [floats, signed] = [new Float32Array(bytes.buffer), new Int8Array(bytes.buffer)];
const total = bytes.length / 16;
const toPixels = (hexes) => Uint32Array.from(hexes, (hex) => 0xff000000 | parseInt(hex.slice(1).match(/../g).reverse().join(""), 16));
const [bySigma, byOrigin] = [toPixels(scene.sigmaColours), toPixels(scene.originColours)];
const [places, paints] = [new Float32Array(3 * total), new Uint32Array(total)];
// The pane must show before it is measured.
document.body.classList.add("live");
const viewer = Viewer.open(find("viewer"), [0, 0, 0]);

// Surface that faces away is left out, so near walls and the ceiling never hide the room.
function select() {
  const [isPlain, withInvented, withBacks] = ["by-origin", "invented", "backs"].map((id) => find(id).checked);
  const [x, y, z] = viewer.eye;
  let count = 0;
  for (let i = 0; i < total; i++) {
    const [at, code] = [4 * i, bytes[16 * i + 15]];
    const toward = (x - floats[at]) * signed[4 * at + 12] + (y - floats[at + 1]) * signed[4 * at + 13] + (z - floats[at + 2]) * signed[4 * at + 14];
    if ((toward <= 0 && !withBacks) || (code >> 7 && !withInvented)) continue;
    for (let axis = 0; axis < 3; axis++) places[3 * count + axis] = floats[at + axis];
    paints[count++] = isPlain ? byOrigin[code >> 7] : bySigma[code & 127];
  }
  find("viewer").dataset.points = count;
  viewer.show({ ...viewer.cloud, xyz: places.subarray(0, 3 * count), colours: paints.subarray(0, count) });
}

function overview() {
  const [across, along, high] = scene.size;
  const reach = Math.hypot(across, along) / 2;
  viewer.look({ target: [0, 0, high / 3], heading: 25, pitch: 45, halfWidth: reach, halfHeight: 0.7 * reach + 0.3 * high });
}

function lookFrom([stand, target]) {
  const [east, north, up] = target.map((value, axis) => value - stand[axis]);
  const degrees = (y, x) => (Math.atan2(y, x) * 180) / Math.PI;
  viewer.look({ target, heading: degrees(east, north), pitch: degrees(-up, Math.hypot(east, north)), halfWidth: 1.3, halfHeight: 1.3 });
  find("viewer").scrollIntoView({ block: "nearest" });
}

if (viewer) {
  let selectedFrom = "";
  viewer.hasCompass = false;
  viewer.cloud = { xyz: places, colours: paints, marked: 0, spacing: scene.spacing, widest: 24 };
  viewer.beforeDraw = () => {
    if (selectedFrom !== (selectedFrom = String(viewer.eye))) select();
  };
  viewer.annotate = (surface, project) =>
    scene.views.forEach((view, index) => {
      const [stand, target] = view.map((place) => project(...place));
      surface.polygon([stand, target], INK);
      surface.ring(...target, INK, 3);
      surface.ring(...stand, INK);
      surface.label(index + 1, ...stand);
    });
  find("controls").onchange = select;
  find("overview").onclick = overview;
  document.querySelectorAll("#next button").forEach((button, index) => (button.onclick = () => lookFrom(scene.views[index])));
  overview();
} else {
  document.body.classList.remove("live");
}
