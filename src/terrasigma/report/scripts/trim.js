// Choosing which of a finding's points a verdict is about, with a lasso in either pane.

import { $, onKey } from "./page.js";

export class Trim {
  // "keep", "remove" or null: what the next drag does without a modifier key.
  #tool = null;

  constructor(stage) {
    this.stage = stage;
    for (const pane of stage.panes) {
      pane.lasso = ({ shiftKey, altKey }) => {
        const [tool, view] = [shiftKey ? "keep" : altKey ? "remove" : this.#tool, stage.view];
        return tool && view && ((isInside) => view === stage.view && this.#cut(pane.projector(), isInside, tool));
      };
    }
    onKey("l", () => this.#take(this.#tool === "keep" ? null : "keep"));
    onKey("x", () => this.#take(this.#tool === "remove" ? null : "remove"));
    onKey("i", () => this.invert());
    onKey("Escape", () => (this.#tool ? this.#take(null) : this.#set(() => 1)));
  }

  get count() {
    return this.stage.kept.reduce((sum, isKept) => sum + isKept, 0);
  }

  invert() {
    this.#set((isKept) => !isKept);
  }

  // A bit for each point, lowest first, in base 64.
  encoded() {
    const { kept } = this.stage;
    const bytes = new Uint8Array(Math.ceil(kept.length / 8));
    kept.forEach((isKept, i) => (bytes[i >> 3] |= isKept << (i & 7)));
    return btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
  }

  #cut(project, isInside, tool) {
    const { xyz } = this.stage.view;
    this.#set((isKept, i) => isKept && isInside(...project(xyz[3 * i], xyz[3 * i + 1], xyz[3 * i + 2])) === (tool === "keep"));
    this.#take(null);
  }

  #set(rule) {
    if (!this.stage.view) return;
    this.stage.kept = this.stage.kept.map(rule);
    this.stage.refresh();
  }

  #take(tool) {
    this.#tool = tool;
    for (const name of ["keep", "remove"]) $(name).ariaPressed = name === tool;
    document.body.classList.toggle("trimming", Boolean(tool));
  }
}
