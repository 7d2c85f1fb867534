// The second mode: the blind sample, one point at a time.

import { TileMap } from "./map.js";
import { $, exclusively, number, offerClasses, onKey, setup } from "./page.js";
import { ViewCache, call } from "./server.js";
import { Stage } from "./stage.js";

const stage = new Stage(["Height", "Intensity", "Returns"]);
const map = new TileMap();
const views = new ViewCache("sample/view", "number");
const buttons = [...offerClasses(({ name }) => judge(name)), document.querySelector(".verdict")];
let point = null;

async function adopt({ points, judged, waiting }) {
  point = points[0];
  $("progress").textContent = judged + waiting ? `${number(judged)} of ${number(judged + waiting)} judged` : "";
  $("title").textContent = point ? "What is the ringed point?" : "";
  $("facts").textContent = point ? `Point ${number(judged + 1)} of ${number(judged + waiting)} · ${point.tile}` : "";
  if (!point) {
    const [state, purpose] = judged ? ["The sample is judged.", "for the decision"] : ["No sample is waiting.", "to draw one"];
    return stage.say(`${state}\n\nRun \`terrasigma accept ${setup.folder}\` ${purpose}.`);
  }
  const view = await stage.present(views.get(point.number));
  if (view) map.moveTo(view);
  requestAnimationFrame(() => setTimeout(() => views.prefetch(points.slice(1).map((next) => next.number))));
}

function judge(name) {
  if (!stage.view) return;
  exclusively("Not saved", async () => {
    adopt(await call("sample/judge", { number: point.number, class: name }));
    $("last").textContent = `Saved: ${name ?? "cannot tell"}`;
  });
}

function list() {
  exclusively("The sample cannot be listed", async () => void adopt(await call("sample/listing")));
}

stage.onChange = () => buttons.forEach((button) => (button.disabled = !stage.view));
onKey("u", () => judge(null));
onKey("z", () =>
  exclusively("Not undone", async () => {
    const reply = await call("sample/undo");
    adopt(reply);
    $("last").textContent = reply.undone ? "Undone" : "There is nothing to undo";
  }),
);
// The reviewer may be back from running `accept`.
addEventListener("focus", () => point || list());
list();
