// The first mode: the queue of findings, and a verdict on each.

import { TileMap } from "./map.js";
import { $, busy, count, element, exclusively, fail, number, offerClasses, onKey, setup } from "./page.js";
import { ViewCache, call } from "./server.js";
import { Stage } from "./stage.js";
import { Trim } from "./trim.js";

// So many findings after the current one keep their places when the queue re-ranks, so that the
// one that comes next is the one that was fetched ahead.
const PINNED_AHEAD = 2;
const PAGE = 40;
const MOST_PINNED = 400;

const stage = new Stage(["Delivered", "Suggested", "Label error", "Height", "Intensity", "Returns"]);
const trim = new Trim(stage);
const map = new TileMap();
const views = new ViewCache("findings/view", "rank");
const classButtons = offerClasses(choose);
const filter = { status: "open", kind: null };
let list = { findings: [], at: 0 };
let [shownRank, chosen, nListings] = [null, null, 0];

const current = () => list.findings[list.at];
const ranks = (from, to) => list.findings.slice(from, to).map(({ rank }) => rank);
const percent = (share) => `${Math.max(1, Math.min(99, Math.round(100 * share)))}%`;
const tilesOf = ({ tile, other_tiles: others }) => (others.length ? `${tile} and ${others.length} more` : tile);
const suggestion = () => setup.classes.find(({ codes }) => codes.includes(current().suggested));
const confirmedAs = ({ reflight }, name) => (reflight ? "confirmed for reflight" : `confirmed as ${name}`);
const fits = ({ codes }) => Math.min(...codes) <= stage.view.max_class;

// The list to ask for: those before the reviewer, `next`, and then the best of the others.
function listing(next, more = PAGE) {
  const before = ranks(Math.max(0, list.at - MOST_PINNED), list.at).filter((rank) => !next.includes(rank));
  return { ...filter, pinned: [...before, ...next], at: before.length, more };
}

async function relist(message) {
  const turn = ++nListings;
  try {
    const reply = await call("findings/listing", message);
    if (turn === nListings) adopt(reply);
  } catch (error) {
    fail(`The list cannot be updated: ${error.message}`);
  }
}

function adopt(reply) {
  nListings++;
  list = reply;
  // At the end of the list, what was skipped comes round again.
  if (!current()) list.at = 0;
  for (const [place, status] of reply.changed) map.setStatus(place, status);
  for (const button of $("tabs").children) {
    button.firstChild.textContent = number(reply.counts[button.dataset.status]);
    button.ariaPressed = button.dataset.status === filter.status;
  }
  const total = Object.values(reply.counts).reduce((sum, n) => sum + n);
  $("progress").textContent = `${number(total - reply.counts.open)} of ${number(total)} judged`;
  $("more").hidden = !reply.unlisted;
  $("more").textContent = `${number(reply.unlisted)} more`;
  $("queue").replaceChildren(...list.findings.map(row));
  show();
}

function row(finding, at) {
  const { rank, reason, probability, points, status } = finding;
  return element(
    "li",
    { className: status, onclick: () => moveTo(at) },
    element("span", {}, reason),
    element("b", {}, percent(probability)),
    element("small", {}, `#${rank} · ${count(points, "point")} · ${tilesOf(finding)}`),
    element("em", {}, status === "open" ? "" : status),
  );
}

async function show() {
  const finding = current();
  [...$("queue").children].forEach((item, at) => (item.ariaCurrent = at === list.at ? "true" : null));
  $("title").textContent = finding?.reason ?? "";
  $("facts").replaceChildren(...(finding ? facts(finding) : []));
  if (!finding) {
    shownRank = null;
    const sample = setup.can_be_sampled ? `\n\`terrasigma accept ${setup.folder}\` draws a blind sample.` : "";
    const next = `\`terrasigma apply ${setup.folder} -o OUT\` writes the corrected tiles.${sample}`;
    return stage.say(list.counts.open || filter.status !== "open" ? "No finding is in this list." : `No finding is left to judge.\n\n${next}`);
  }
  if (finding.rank !== shownRank) {
    [shownRank, chosen] = [finding.rank, null];
    $("queue").children[list.at].scrollIntoView({ block: "nearest" });
    const view = await stage.present(views.get(finding.rank));
    if (view) map.moveTo(view);
  }
  // After the frame, which it would otherwise delay.
  requestAnimationFrame(() => setTimeout(() => views.prefetch(ranks(list.at + 1, list.at + 2 + PINNED_AHEAD))));
}

function facts(finding) {
  const { rank, points, probability, audited_probability: audited, standing, status, reflight } = finding;
  const size = ["length", "width", "height"].map((side) => finding[side].toFixed(1)).join(" × ");
  const revised = percent(audited) === percent(probability) ? "" : ` (${percent(audited)} before the verdicts)`;
  const digits = Math.abs(finding.x) <= 360 && Math.abs(finding.y) <= 90 ? 6 : 1;
  const texts = [`#${rank}`, `${percent(probability)} likely ${reflight ? "to need a reflight" : "wrong"}${revised}`, `${count(points, "point")}${reflight ? " beside the gap" : ""}, ${size} m`];
  const where = element("span", { className: "copy" }, `${finding.x.toFixed(digits)}, ${finding.y.toFixed(digits)}`);
  const lines = [element("p", {}, ...texts.map((text) => element("span", {}, text))), element("p", {}, element("span", { title: finding.other_tiles.join("\n") }, tilesOf(finding)), where)];
  if (standing) {
    const what = status === "confirmed" ? confirmedAs(finding, standing.class) : status;
    const extent = standing.points < points ? ` for ${count(standing.points, "point")}` : "";
    lines[1].prepend(element("b", { className: status }, `${what}${extent} (${standing.reviewer})`));
  }
  return lines;
}

stage.onChange = () => {
  const finding = stage.view && current();
  for (const button of document.querySelectorAll(".verdict, .trim button")) button.disabled = !finding;
  const names = finding ? [chosen?.name ?? finding.suggested_name, finding.delivered_name] : [];
  const meanings = finding?.reflight ? ["reflight; no point changes", "no reflight"] : names.map((name) => `it is ${name}`);
  $("if-confirmed").textContent = meanings[0] ?? "";
  $("if-dismissed").textContent = meanings[1] ?? "";
  $("kept").textContent = finding ? `${number(trim.count)} of ${number(finding.points)} kept` : "";
  setup.classes.forEach((pointClass, k) => {
    const isSuggested = finding && !finding.reflight && pointClass === suggestion();
    const isDelivered = finding && pointClass.codes.includes(finding.delivered);
    classButtons[k].disabled = !finding || finding.reflight || !fits(pointClass);
    classButtons[k].title = finding && !fits(pointClass) ? "This tile's point format cannot hold its code" : "";
    classButtons[k].ariaPressed = Boolean(finding) && !finding.reflight && pointClass === (chosen ?? suggestion());
    classButtons[k].lastChild.textContent = isSuggested ? "suggested" : isDelivered ? "delivered" : "";
  });
};

function choose(pointClass) {
  if (!stage.view || busy()) return;
  if (current().reflight) return fail("This finding is of missing returns, so it takes no class.");
  if (!fits(pointClass)) return fail(`This tile's point format cannot hold code ${pointClass.codes[0]}, ${pointClass.name}.`);
  fail("");
  chosen = pointClass === suggestion() ? null : pointClass;
  stage.preview = pointClass.colour;
  stage.refresh();
}

function judge(verdict, wantsToStay) {
  if (!stage.view) return;
  exclusively("Not saved", async () => {
    const [{ rank, points, suggested_name: suggested }, nKept] = [current(), trim.count];
    if (!nKept) throw new Error("every point is trimmed away; press Esc to bring them back");
    const stays = wantsToStay && nKept < points;
    const what = verdict === "confirmed" ? confirmedAs(current(), chosen?.name ?? suggested) : verdict;
    const next = listing(ranks(list.at + Number(!stays), list.at + 1 + PINNED_AHEAD));
    // In the list of its own status it stays, behind the reviewer.
    if (verdict === filter.status && !stays) next.pinned.splice(next.at++, 0, rank);
    const kept = nKept < points ? trim.encoded() : null;
    nListings++;
    adopt(await call("findings/judge", { ...next, rank, verdict, class: chosen?.name, kept }));
    $("last").textContent = `Saved: #${rank} ${what}${kept ? `, ${count(nKept, "point")}` : ""}`;
    if (stays) {
      chosen = stage.preview = null;
      trim.invert();
    }
  });
}

function undo() {
  exclusively("Not undone", async () => {
    nListings++;
    const reply = await call("findings/undo", listing(ranks(list.at, list.at + 1 + PINNED_AHEAD)));
    if (reply.undone) shownRank = null;
    adopt(reply);
    $("last").textContent = reply.undone ? `Undone: ${reply.undone.join(", ")}` : "You have no verdict to undo";
  });
}

function moveTo(at) {
  if (busy() || !list.findings[at]) return;
  list.at = at;
  show();
  relist(listing(ranks(at, at + 1 + PINNED_AHEAD)));
}

function refilter(change) {
  if (busy()) return;
  Object.assign(filter, change);
  relist({ ...filter, more: PAGE });
}

for (const [key, verdict] of [["c", "confirmed"], ["d", "dismissed"], ["u", "unsure"]]) {
  onKey(key, ({ shiftKey }) => judge(verdict, shiftKey));
}
onKey("z", undo);
onKey("ArrowDown", () => moveTo(list.at + 1), { repeats: true });
onKey("ArrowUp", () => moveTo(list.at - 1), { repeats: true });
onKey("h", () => ($("highlight").ariaPressed = stage.toggleOutline()));
$("highlight").ariaPressed = true;
for (const button of $("tabs").children) button.onclick = () => refilter({ status: button.dataset.status });
$("kinds").onchange = ({ target }) => {
  target.blur();
  refilter({ kind: target.value ? Number(target.value) : null });
};
$("more").onclick = () => busy() || relist(listing(ranks(list.at, list.at + 1 + PINNED_AHEAD), Math.min(5000, list.findings.length + 200)));
map.onPick = (rank) => busy() || relist(listing([rank]));

exclusively("The findings cannot be listed", async () => {
  const overview = await call("findings/overview");
  map.setFindings(overview);
  const options = overview.kinds.map(([was, seems, n], kind) => new Option(`${was} → ${seems} (${number(n)})`, kind));
  $("kinds").append(...options);
  adopt(await call("findings/listing", { ...filter, more: PAGE }));
});
