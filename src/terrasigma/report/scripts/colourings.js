// Ways to colour a view. Each gives a palette index for every point, the palette, and a legend.

import { element, setup, swatch } from "./page.js";

// No blue, which marks the subject.
const HEIGHT = ["#4f9c8f", "#9ccb6e", "#efd659", "#f09a3e", "#d4503c", "#8d2a62"];
const INTENSITY = ["#14181d", "#e9e2cf"];
// By the two bits of a point's `returns`; 2 does not occur.
const RETURNS = { 0: ["only return", "#b9bec4"], 1: ["last of several", "#c9702a"], 3: ["first or between", "#2c8f6b"] };

export const rgb = (hex) => [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));
export const packed = ([red, green, blue]) => (0xff000000 | (blue << 16) | (green << 8) | red) >>> 0;
const palette = (hexes) => Uint32Array.from(hexes, (hex) => packed(rgb(hex)));
const entry = (colour, name) => element("span", {}, swatch(colour), name);

function blended(stops) {
  const colours = stops.map(rgb);
  return Uint32Array.from({ length: 256 }, (_, step) => {
    const along = (step / 256) * (stops.length - 1);
    const [below, above] = colours.slice(Math.floor(along));
    return packed(below.map((byte, k) => Math.round(byte + (above[k] - byte) * (along % 1))));
  });
}

function gradient(stops, ticks) {
  const bar = element("div", { className: "gradient" });
  bar.style.background = `linear-gradient(to right, ${stops})`;
  for (const [position, label] of ticks) bar.appendChild(element("span", {}, label)).style.left = `${100 * position}%`;
  return bar;
}

const CODES = palette(setup.code_colours);

function byClass(codes) {
  const isPresent = new Uint8Array(256);
  for (let i = 0; i < codes.length; i++) isPresent[codes[i]] = 1;
  const present = [...isPresent.keys()].filter((code) => isPresent[code]);
  const legend = present.map((code) => entry(setup.code_colours[code], `${code} ${setup.code_names[code] ?? "undefined"}`));
  return { index: codes, palette: CODES, legend };
}

// The ramp spans the heights near the subject, where small differences matter.
function byHeight({ xyz, z }, { low, high }) {
  const index = new Uint8ClampedArray(xyz.length / 3);
  for (let i = 0; i < index.length; i++) index[i] = (255 * (xyz[3 * i + 2] - low)) / (high - low);
  const ticks = [0, 0.5, 1].map((share) => [share, `${(z + low + share * (high - low)).toFixed(1)} m`]);
  return { index, palette: blended(HEIGHT), legend: [gradient(HEIGHT, ticks)] };
}

function byLabelError(view) {
  const { colours, ticks } = setup.label_error;
  const legend = [gradient(colours.slice(0, -1), ticks), entry(colours.at(-1), "not assessed")];
  return { index: view.label_error, palette: palette(colours), legend };
}

export const COLOURINGS = {
  Delivered: (view) => byClass(view.delivered),
  Suggested: (view) => byClass(view.suggested),
  "Label error": byLabelError,
  Height: byHeight,
  Intensity: (view) => ({ index: view.intensity, palette: blended(INTENSITY), legend: [gradient(INTENSITY, [[0, "weak"], [1, "strong"]])] }),
  Returns: (view) => ({
    index: view.returns,
    palette: palette([0, 1, 1, 3].map((bits) => RETURNS[bits][1])),
    legend: Object.values(RETURNS).map(([name, colour]) => entry(colour, name)),
  }),
};
