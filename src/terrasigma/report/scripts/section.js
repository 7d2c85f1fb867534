// A vertical slice of a cloud (see viewer.js) at true scale, on a plain canvas.
// The marked points are all drawn, faintly if outside the slice, so that a lasso takes none unseen.

import { Surface, metres, roundUp } from "./surface.js";

// Pixels kept clear for the labels of the axes, and between the points and the tools.
const [SIDE, BOTTOM, BELOW_TOOLS] = [30, 22, 8];

export class Section {
  cloud = null;
  isOutlined = true;
  annotate = () => {};
  lasso = () => null;

  // `outline` is a colour as in `cloud.colours`.
  constructor(pane, outline) {
    this.outline = outline;
    this.tools = pane.querySelector(".tools");
    this.surface = new Surface(pane, this);
  }

  // `datum` is the height of the cloud's origin, for the labels.
  show(cloud, datum) {
    Object.assign(this, { cloud, datum });
    this.surface.redraw();
  }

  // Cut along `bearing`, and fit `halfWidth` metres each way and the heights `low` to `high`,
  // all below the tools.
  look({ bearing, thickness, halfWidth, low, high }) {
    const { width, height } = this.surface;
    const top = this.tools.offsetTop + this.tools.offsetHeight + BELOW_TOOLS;
    const scale = Math.min((width / 2 - SIDE) / halfWidth, Math.max(height - top - BOTTOM, 20) / (high - low));
    Object.assign(this, { bearing, thickness, scale, centre: [0, (low + high + (top - BOTTOM) / scale) / 2] });
    this.surface.redraw();
  }

  drag(dx, dy) {
    if (this.cloud) this.centre = [this.centre[0] - dx / this.scale, this.centre[1] + dy / this.scale];
  }

  zoom(factor, x, y) {
    const [dx, dy] = [this.surface.width / 2 - x, this.surface.height / 2 - y];
    this.drag(dx, dy);
    this.scale = Math.max(0.05, Math.min(2000, this.scale / factor));
    this.drag(-dx, -dy);
  }

  get direction() {
    return [Math.sin, Math.cos].map((part) => part((this.bearing * Math.PI) / 180));
  }

  projector() {
    const { scale, centre, direction: [east, north], surface: { width, height } } = this;
    return (x, y, z) => [width / 2 + (x * east + y * north - centre[0]) * scale, height / 2 - (z - centre[1]) * scale];
  }

  draw() {
    if (!this.cloud) return;
    this.#drawPoints();
    this.#drawGrid();
    this.annotate(this.surface, this.projector());
  }

  #drawPoints() {
    const { xyz, colours, marked, spacing } = this.cloud;
    const { context, ratio, canvas: { width, height } } = this.surface;
    if (this.image?.width !== width || this.image.height !== height) this.image = new ImageData(width, height);
    const pixels = new Uint32Array(this.image.data.buffer).fill(0);
    const [project, [east, north]] = [this.projector(), this.direction];
    const isInSlice = (i) => Math.abs(xyz[3 * i] * north - xyz[3 * i + 1] * east) <= this.thickness / 2;
    const stamp = (i, size, colour, alpha = 255) => {
      const [x, y] = project(xyz[3 * i], xyz[3 * i + 1], xyz[3 * i + 2]);
      const [left, top] = [Math.round(x * ratio - size / 2), Math.round(y * ratio - size / 2)];
      if (left < 0 || top < 0 || left + size > width || top + size > height) return;
      for (let row = 0; row < size; row++) {
        const inset = Number(size > 3 && (row === 0 || row === size - 1));
        const start = (top + row) * width + left;
        for (let column = inset; column < size - inset; column++) pixels[start + column] = (colour & 0xffffff) | (alpha << 24);
      }
    };
    const size = Math.round(Math.max(2, Math.min(4, 0.7 * spacing * this.scale)) * ratio);
    const isOutlined = (i) => this.isOutlined && colours[i] >>> 24;
    for (let i = 0; i < marked; i++) if (!isInSlice(i)) stamp(i, size, isOutlined(i) ? this.outline : colours[i], 90);
    for (let i = marked; i < colours.length; i++) if (isInSlice(i)) stamp(i, size, colours[i]);
    const [larger, edge] = [size + Math.round(ratio), 2 * Math.round(ratio)];
    for (let i = 0; i < marked; i++) if (isInSlice(i) && isOutlined(i)) stamp(i, larger + edge, this.outline);
    for (let i = 0; i < marked; i++) if (isInSlice(i)) stamp(i, larger, colours[i]);
    context.putImageData(this.image, 0, 0);
  }

  #drawGrid() {
    const { surface, scale, centre, datum } = this;
    const { context, width, height } = surface;
    const step = roundUp(48 / scale);
    const ticks = (middle, pixels) => {
      const first = Math.ceil((middle - pixels / 2 / scale) / step);
      const values = Array.from({ length: pixels / scale / step + 1 }, (_, k) => (first + k) * step);
      return values.map((value) => [value, (value - middle) * scale]);
    };
    const along = ticks(centre[0], width).map(([value, offset]) => [Math.abs(value), Math.round(width / 2 + offset)]);
    const up = ticks(centre[1] + datum, height).map(([value, offset]) => [value, Math.round(height / 2 - offset)]);
    Object.assign(context, { globalCompositeOperation: "destination-over", fillStyle: "#eceef0" });
    for (const [, x] of along) context.fillRect(x, 0, 1, height);
    for (const [, y] of up) context.fillRect(0, y, width, 1);
    context.globalCompositeOperation = "source-over";
    for (const [value, x] of along) if (x > 60 && x < width - 20) surface.label(metres(value), x, height - 9);
    for (const [value, y] of up) if (y > 28 && y < height - 8) surface.label(metres(value), 6, y, "left");
  }
}
