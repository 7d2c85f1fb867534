// The tiles from above, with the current place ringed. Findings, if it is given any, can be clicked.

import { $, setup } from "./page.js";
import { Surface, metres, roundUp } from "./surface.js";

const style = getComputedStyle(document.body);
const colourOf = (name) => style.getPropertyValue(`--${name}`).trim();
// By status: to do, confirmed, dismissed and unsure.
const COLOURS = ["deep", "confirmed", "dismissed", "unsure"].map(colourOf);
const LARGE_DOTS = 100;

export class TileMap {
  // `xy`, `rank` and `status`, in the order of rank.
  findings = { xy: [], rank: [], status: [] };
  onPick = () => {};
  #tiles = new Map(setup.tiles);
  #backdrops = new Map();
  #framed = [];
  #showsAll = false;
  // A degree of longitude is shorter than one of latitude.
  #stretch = 1;

  constructor() {
    this.surface = new Surface($("map"), this);
    // With many findings the dots are slow to draw, so they are kept until something moves them.
    this.dots = document.createElement("canvas");
    $("map-extent").hidden = this.#tiles.size < 2;
    $("map-extent").onclick = ({ target }) => {
      this.#showsAll = !this.#showsAll;
      target.textContent = this.#showsAll ? "This place" : "All tiles";
      this.#fit();
    };
    this.#fit();
  }

  // `backdrops` names the tiles that the view is cut from.
  moveTo({ position, units_per_metre: perMetre, backdrops }) {
    const inView = backdrops.map(([name]) => name).filter((name) => this.#tiles.has(name));
    const hasLeft = !inView.every((name) => this.#framed.includes(name)) || !this.#isInSight(position);
    Object.assign(this, { position, unitsPerMetre: perMetre[1] });
    if (hasLeft) this.#framed = inView;
    if (hasLeft && !(this.#showsAll && this.#isInSight(position))) {
      this.#stretch = perMetre[1] / perMetre[0];
      this.#fit();
    }
    for (const [name, src] of backdrops) {
      if (this.#backdrops.has(name) || !this.#tiles.has(name)) continue;
      this.#backdrops.set(name, Object.assign(new Image(), { onload: () => this.#invalidate(), src }));
      if (this.#backdrops.size > 200) this.#backdrops.delete(this.#backdrops.keys().next().value);
    }
    this.surface.redraw();
  }

  setFindings(findings) {
    this.findings = findings;
    this.#invalidate();
  }

  setStatus(place, status) {
    this.findings.status[place] = status;
    if (!status) return this.#invalidate();
    if (this.isDrawn) this.#drawDot(place);
    this.surface.redraw();
  }

  resized() {
    this.#fit();
  }

  drag(dx, dy) {
    this.centre = [this.centre[0] - dx / this.scale / this.#stretch, this.centre[1] + dy / this.scale];
    this.#invalidate();
  }

  zoom(factor, x, y) {
    const [dx, dy] = [this.surface.width / 2 - x, this.surface.height / 2 - y];
    this.drag(dx, dy);
    this.scale /= factor;
    this.drag(-dx, -dy);
  }

  click(x, y) {
    const { xy, rank } = this.findings;
    let [nearest, least] = [null, 12];
    for (let place = 0; place < rank.length; place++) {
      const [left, top] = this.#project(xy[2 * place], xy[2 * place + 1]);
      const distance = Math.hypot(left - x, top - y);
      if (distance < least) [nearest, least] = [rank[place], distance];
    }
    if (nearest !== null) this.onPick(nearest);
  }

  draw() {
    const { surface } = this;
    const { context, width, height } = surface;
    if (!this.isDrawn) this.#drawBase();
    context.drawImage(this.dots, 0, 0, width, height);
    if (!this.position) return;
    surface.ring(...this.#project(...this.position), colourOf("mark"), 7);
    const pixelsPerMetre = this.scale * this.unitsPerMetre;
    const length = roundUp(30 / pixelsPerMetre);
    context.fillStyle = COLOURS[0];
    context.fillRect(8, height - 9, length * pixelsPerMetre, 2);
    surface.label(metres(length), 13 + length * pixelsPerMetre, height - 8, "left");
  }

  #drawBase() {
    const { canvas: { width, height }, ratio } = this.surface;
    const context = Object.assign(this.dots, { width, height }).getContext("2d");
    context.scale(ratio, ratio);
    Object.assign(context, { fillStyle: "#e6e9eb", strokeStyle: "#aab2ba" });
    for (const [name, [west, south, east, north]] of this.#tiles) {
      const [[left, top], [right, bottom]] = [this.#project(west, north), this.#project(east, south)];
      if (right < 0 || bottom < 0 || left > width / ratio || top > height / ratio) continue;
      const [box, backdrop] = [[left, top, right - left, bottom - top], this.#backdrops.get(name)];
      if (backdrop?.complete) context.drawImage(backdrop, ...box);
      else context.fillRect(...box);
      context.strokeRect(...box);
    }
    for (let place = this.findings.rank.length - 1; place >= 0; place--) this.#drawDot(place);
    this.isDrawn = true;
  }

  #drawDot(place) {
    const { xy, status } = this.findings;
    const position = [xy[2 * place], xy[2 * place + 1]];
    if (!this.#isInSight(position)) return;
    const [[x, y], context] = [this.#project(...position), this.dots.getContext("2d")];
    context.fillStyle = COLOURS[status[place]];
    if (place >= LARGE_DOTS && !status[place]) return context.fillRect(x - 1, y - 1, 2, 2);
    context.beginPath();
    context.arc(x, y, 2.6, 0, 2 * Math.PI);
    context.fill();
  }

  #invalidate() {
    this.isDrawn = false;
    this.surface.redraw();
  }

  #project(x, y) {
    const { centre, scale, surface: { width, height } } = this;
    return [width / 2 + (x - centre[0]) * scale * this.#stretch, height / 2 - (y - centre[1]) * scale];
  }

  #isInSight(position) {
    const [x, y] = this.#project(...position);
    return x >= 0 && x <= this.surface.width && y >= 0 && y <= this.surface.height;
  }

  #fit() {
    const isNear = !this.#showsAll && this.#framed.length;
    const boxes = isNear ? this.#framed.map((name) => this.#tiles.get(name)) : [...this.#tiles.values()];
    const [west, south, east, north] = [Math.min, Math.min, Math.max, Math.max].map((extreme, side) =>
      boxes.reduce((found, box) => extreme(found, box[side]), this.position?.[side % 2] ?? boxes[0]?.[side] ?? 0),
    );
    const { width, height } = this.surface;
    this.centre = [(west + east) / 2, (south + north) / 2];
    this.scale = 0.84 / (Math.max(((east - west) * this.#stretch) / width, (north - south) / height) || 1);
    this.#invalidate();
  }
}
