// What both modes share: elements, keys, and saving one thing at a time.

export const $ = (id) => document.getElementById(id);
export const setup = JSON.parse($("setup").textContent);
export const number = (value) => value.toLocaleString("en");
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

// Strings become text nodes, so users' text stays text.
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function swatch(colour) {
  const made = element("i", { className: "swatch" });
  made.style.background = colour;
  return made;
}

const actions = new Map();
const nameOf = (key) => (key.length === 1 ? key.toLowerCase() : key);

// A key that is held down repeats only if that is harmless.
export function onKey(key, act, { repeats = false } = {}) {
  actions.set(key, { act, repeats });
}

addEventListener("keydown", (event) => {
  const key = nameOf(event.key);
  const action = actions.get(key);
  if ($("help").open && key === "?") return $("help").close();
  if (!action || $("help").open || event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z")) return;
  if (event.target instanceof HTMLSelectElement) return;
  event.preventDefault();
  if (action.repeats || !event.repeat) action.act(event);
});
addEventListener("click", (event) => {
  if (event.target === $("help")) $("help").close();
  actions.get(event.target.closest("[data-key]")?.dataset.key)?.act(event);
});
onKey("?", () => $("help").showModal());

// A button and keys for each class. Returns the buttons, in the order of `setup.classes`.
export function offerClasses(choose) {
  const buttons = setup.classes.map((pointClass) => {
    const { name, keys, colour } = pointClass;
    for (const key of keys) onKey(key, () => choose(pointClass));
    const key = element("kbd", {}, keys.at(-1)?.toUpperCase() ?? "·");
    return element("button", { onclick: () => choose(pointClass) }, key, swatch(colour), name, element("small"));
  });
  $("classes").append(...buttons);
  return buttons;
}

export function fail(text) {
  $("failure").textContent = text;
  $("failure").hidden = !text;
}

let isBusy = false;
export const busy = () => isBusy;

// Keys that come meanwhile are dropped: they were meant for what is still on the screen.
export async function exclusively(ifFailed, work) {
  if (isBusy) return;
  isBusy = true;
  try {
    await work();
    fail("");
  } catch (error) {
    fail(`${ifFailed}: ${error.message}`);
  } finally {
    isBusy = false;
  }
}
