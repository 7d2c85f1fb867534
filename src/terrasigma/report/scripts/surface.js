// A canvas that fills its pane, redraws at most once a frame, and reports drags and the wheel.

export class Surface {
  #isPending = false;

  // `view` has `draw()`, `drag(dx, dy, event)` and `zoom(factor, x, y)`. It may have `click(x, y)`,
  // `resized()` and `lasso(event)`. If a drag is to draw a lasso, that returns a function, which is
  // then given a test of whether a place is inside it.
  constructor(pane, view) {
    this.view = view;
    this.canvas = pane.appendChild(document.createElement("canvas"));
    this.context = this.canvas.getContext("2d");
    this.path = null;
    this.#measure();
    new ResizeObserver(() => {
      this.#measure();
      view.resized?.();
      this.redraw();
    }).observe(pane);
    this.canvas.oncontextmenu = (event) => event.preventDefault();
    this.canvas.onpointerdown = (event) => this.#follow(event);
    const zoom = (event) => {
      event.preventDefault();
      view.zoom(Math.exp(event.deltaY * (event.deltaMode ? 0.05 : 0.0015)), event.offsetX, event.offsetY);
      this.redraw();
    };
    this.canvas.addEventListener("wheel", zoom, { passive: false });
  }

  redraw() {
    if (this.#isPending) return;
    this.#isPending = true;
    requestAnimationFrame(() => {
      this.#isPending = false;
      if (!this.width || !this.height) return;
      this.context.setTransform(this.ratio, 0, 0, this.ratio, 0, 0);
      this.context.clearRect(0, 0, this.width, this.height);
      this.context.font = "11px system-ui, sans-serif";
      this.view.draw();
      if (this.path) this.polygon(this.path, "#1b2530", "#1b253018", [5, 3]);
    });
  }

  polygon(corners, stroke, fill = "transparent", dashes = []) {
    const { context } = this;
    context.beginPath();
    for (const [x, y] of corners) context.lineTo(x, y);
    context.closePath();
    Object.assign(context, { strokeStyle: stroke, fillStyle: fill, lineWidth: 1 });
    context.setLineDash(dashes);
    context.fill("evenodd");
    context.stroke();
    context.setLineDash([]);
  }

  // A ring with a white edge, which shows against anything.
  ring(x, y, colour, radius = 11) {
    const { context } = this;
    context.beginPath();
    context.arc(x, y, radius, 0, 2 * Math.PI);
    for (const [strokeStyle, lineWidth] of [["#fff", 5], [colour, 2]]) {
      Object.assign(context, { strokeStyle, lineWidth }).stroke();
    }
  }

  label(text, x, y, textAlign = "center") {
    const style = { textAlign, textBaseline: "middle", fillStyle: "#45515d", strokeStyle: "#fff", lineWidth: 3 };
    Object.assign(this.context, style, { lineJoin: "round" });
    this.context.strokeText(text, x, y);
    this.context.fillText(text, x, y);
  }

  #measure() {
    this.ratio = Math.min(devicePixelRatio, 2);
    [this.width, this.height] = [this.canvas.clientWidth, this.canvas.clientHeight];
    [this.canvas.width, this.canvas.height] = [this.width * this.ratio, this.height * this.ratio];
  }

  #follow(start) {
    const { canvas, view } = this;
    const onLasso = start.button === 0 && view.lasso?.(start);
    let [last, travelled] = [start, 0];
    this.path = onLasso ? [[start.offsetX, start.offsetY]] : null;
    canvas.setPointerCapture(start.pointerId);
    canvas.onpointermove = (event) => {
      const [dx, dy] = [event.clientX - last.clientX, event.clientY - last.clientY];
      [last, travelled] = [event, travelled + Math.hypot(dx, dy)];
      if (onLasso) this.path.push([event.offsetX, event.offsetY]);
      else view.drag(dx, dy, start);
      this.redraw();
    };
    canvas.onlostpointercapture = () => {
      if (travelled < 4) view.click?.(start.offsetX, start.offsetY);
      else if (onLasso) onLasso(this.#inside(this.path));
      canvas.onpointermove = this.path = null;
      this.redraw();
    };
  }

  // A test of whether a place is in a polygon. Filling it once makes that one look-up a point.
  #inside(corners) {
    const { width, height } = this;
    const context = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
    for (const [x, y] of corners) context.lineTo(x, y);
    context.fill();
    const { data } = context.getImageData(0, 0, width, height);
    return (x, y) => x >= 0 && x < width && y >= 0 && y < height && data[4 * ((y | 0) * width + (x | 0)) + 3] > 127;
  }
}

// The smallest of 1, 2 or 5 times a power of ten that is at least `value`.
export function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 2, 5, 10].find((multiple) => multiple * power >= value * 0.999);
}

export const metres = (value) => (value < 10_000 ? `${value.toLocaleString("en")} m` : `${value / 1000} km`);
