// The middle of the page: one view at a time, in 3D and in section, with its colours and its trim.

import { COLOURINGS, packed, rgb } from "./colourings.js";
import { frame } from "./framing.js";
import { $, count, element, onKey } from "./page.js";
import { Section } from "./section.js";
import { Viewer } from "./viewer.js";

const MARK = getComputedStyle(document.body).getPropertyValue("--mark").trim();
const TRIMMED = packed(rgb("#c9ccd0")) & 0xffffff;
const PATIENCE_MS = 150;
const FEW_POINTS = 12;

export class Stage {
  // The view on the screen, or null while there is none: only what is seen can be judged.
  view = null;
  // For each of the subject's points, whether a verdict would be about it.
  kept = null;
  // A colour for the kept points, in place of their own.
  preview = null;
  onChange = () => {};
  #turn = 0;

  constructor(colourings) {
    this.viewer = Viewer.open($("viewer"), rgb(MARK));
    this.section = new Section($("section"), packed(rgb(MARK)));
    this.panes = [this.viewer, this.section].filter(Boolean);
    this.section.annotate = (surface, project) => {
      surface.label("A", 10, 14, "left");
      surface.label("B", surface.width - 10, 52, "right");
      this.#ringFew(surface, project);
    };
    if (this.viewer) {
      this.viewer.annotate = (surface, project) => {
        this.#drawCut(surface, project);
        this.#ringFew(surface, project);
      };
    } else {
      document.body.classList.add("flat");
      $("viewer").append(element("p", {}, "This browser has no WebGL 2, so there is no 3D view. Turn the section instead."));
    }
    this.#offerColourings(colourings);
    this.#bindKeys();
  }

  // Resolves to the view once it is on the screen, or to null if it failed or another was asked for.
  async present(promised) {
    const turn = ++this.#turn;
    this.view = null;
    this.onChange();
    const slow = setTimeout(() => turn === this.#turn && this.#cover("Opening the tile…"), PATIENCE_MS);
    const view = await promised.catch((error) => error);
    clearTimeout(slow);
    if (turn !== this.#turn) return null;
    if (view instanceof Error) return this.say(view.message);

    this.framing = frame(view);
    const colours = new Uint32Array(view.xyz.length / 3);
    this.cloud = { xyz: view.xyz, colours, marked: view.subject, spacing: this.framing.spacing };
    Object.assign(this, { view, kept: new Uint8Array(view.subject).fill(1), preview: null });
    this.#colour();
    this.viewer?.show(this.cloud);
    this.section.show(this.cloud, view.z);
    this.fit();
    this.#cover("");
    this.onChange();
    requestAnimationFrame(() => dispatchEvent(new Event("viewdrawn")));
    return view;
  }

  // Show words in place of a view.
  say(text) {
    this.#turn++;
    this.view = null;
    this.#cover(text);
    this.onChange();
    return null;
  }

  fit() {
    this.viewer?.look(this.framing.camera);
    this.section.look(this.framing.section);
    this.#recut(0, 1);
  }

  // Call after changing `kept` or `preview`.
  refresh() {
    if (!this.view) return;
    this.#colour();
    this.viewer?.recolour();
    this.section.surface.redraw();
    this.onChange();
  }

  toggleOutline() {
    for (const pane of this.panes) {
      pane.isOutlined = !pane.isOutlined;
      pane.surface.redraw();
    }
    return this.section.isOutlined;
  }

  #cover(text) {
    $("message").textContent = text;
    $("message").hidden = !text;
    const lacks = text ? [] : this.view.lacks;
    $("lacks").textContent = `${count(lacks.length, "neighbouring tile")} cannot be shown: ${lacks[0]}`;
    $("lacks").hidden = !lacks.length;
  }

  #colour() {
    const { index, palette, legend } = COLOURINGS[this.colouring](this.view, this.framing);
    const { colours, marked } = this.cloud;
    for (let i = 0; i < colours.length; i++) colours[i] = palette[index[i]];
    const preview = this.preview && packed(rgb(this.preview));
    for (let i = 0; i < marked; i++) colours[i] = this.kept[i] ? (preview ?? colours[i]) : TRIMMED;
    $("legend").replaceChildren(...legend);
  }

  #offerColourings(names) {
    const choose = (name) => {
      this.colouring = name;
      for (const button of buttons) button.ariaPressed = button.textContent === name;
      this.refresh();
    };
    const buttons = names.map((name) => element("button", { onclick: () => choose(name) }, name));
    $("colourings").append(...buttons, element("kbd", {}, "V"));
    onKey("v", ({ shiftKey }) => choose(names.at((names.indexOf(this.colouring) + (shiftKey ? -1 : 1)) % names.length)));
    choose(names[0]);
  }

  #bindKeys() {
    const keys = {
      f: () => this.fit(),
      p: () => this.viewer?.look({ ...this.framing.camera, heading: 0, pitch: 90, halfHeight: this.framing.section.halfWidth }),
      ArrowLeft: () => this.#recut(-15, 1),
      ArrowRight: () => this.#recut(15, 1),
      "-": () => this.#recut(0, 1 / 1.5),
      "+": () => this.#recut(0, 1.5),
      "=": () => this.#recut(0, 1.5),
    };
    for (const [key, act] of Object.entries(keys)) onKey(key, () => this.view && act(), { repeats: true });
  }

  #recut(degrees, factor) {
    const { section } = this;
    section.bearing = (section.bearing + degrees + 360) % 360;
    section.thickness = Math.max(0.1, Math.min(60, section.thickness * factor));
    $("bearing").value = `A to B: ${Math.round(section.bearing) % 360}°`;
    $("thickness").value = `${section.thickness.toFixed(1)} m thick`;
    for (const pane of this.panes) pane.surface.redraw();
  }

  // Where the section passes, at the subject's height.
  #drawCut(surface, project) {
    const { direction: [east, north], thickness } = this.section;
    const at = (along, across) => project(along * east + across * north, along * north - across * east, 0);
    const [reach, half] = [0.8 * this.framing.section.halfWidth, thickness / 2];
    for (const [end, name] of [[-reach, "A"], [reach, "B"]]) {
      surface.polygon([at(end, half), at(end, -half)], "#16303d");
      surface.label(name, ...at(end * 1.05, 0));
    }
    surface.polygon([at(-reach, half), at(reach, half), at(reach, -half), at(-reach, -half)], "#16303d70", "transparent", [3, 5]);
  }

  // An outline alone is easy to miss on a handful of points.
  #ringFew(surface, project) {
    const { xyz, marked } = this.cloud;
    if (marked > FEW_POINTS || !this.section.isOutlined) return;
    const places = Array.from({ length: marked }, (_, i) => project(...xyz.subarray(3 * i, 3 * i + 3)));
    const [x, y] = project(0, 0, 0);
    surface.ring(x, y, MARK, 13 + Math.max(...places.map((place) => Math.hypot(place[0] - x, place[1] - y))));
  }
}
