// Connects the controls, the address, the flame graph and the table.

import { readAddress, writeAddress } from "./address.js";
import { Flame } from "./flame.js";
import { element, formatAmount, formatShare } from "./format.js";
import { EXTRA_VIEW, MEMORY_KIND, ownStacks, readData, Tree, unpack } from "./stacks.js";
import { Table } from "./table.js";

const LABEL_NAMES = new Map([
  [MEMORY_KIND, "memory"],
  ["devheap.process", "process"],
]);
const DEEP = 24;

const byId = (id) => document.getElementById(id);
const data = await readData(byId("data").textContent);
const profile = unpack(data, byId("packed").textContent);
const controls = byId("controls");
const flame = new Flame(byId("flame"), byId("detail"), zoomTo);
const table = new Table(byId("lines"), byId("more"), goToFrame);
const buttonViews = data.isDifference ? data.extraViews : Object.keys(profile.views);
const listedViews = data.isDifference ? [] : data.extraViews;
const defaults = { view: data.isDifference ? buttonViews[0] : data.view, inverted: false };
const choices = new Map();
let state = null;
let own = null;
let tree = null;
let search = null;

function addViews() {
  for (const name of buttonViews) {
    const input = element("input", { type: "radio", name: "view", value: name });
    byId("views").append(element("label", {}, input, name));
  }
  byId("views").hidden = buttonViews.length < 2 && !listedViews.length;
  const none = element("option", { value: "" }, "spikes and kills…");
  controls.extra.append(none, ...listedViews.map((name) => element("option", {}, name)));
  controls.extra.hidden = !listedViews.length;
}

function addLabelChoices() {
  for (const key of new Set(profile.labelSets.flatMap((labels) => [...labels.keys()]))) {
    const sets = profile.labelSets.filter((labels) => labels.has(key) || !labels.has(EXTRA_VIEW));
    const among = data.isDifference ? profile.labelSets : sets;
    const values = [...new Set(among.map((labels) => labels.get(key) ?? null))].sort();
    if (values.length < 2 || key === EXTRA_VIEW) continue;
    const options = ["all", ...values].map((value) => element("option", {}, value ?? "(none)"));
    const select = element("select", {}, ...options);
    choices.set(select, { key, values });
    byId("choices").append(element("label", {}, LABEL_NAMES.get(key) ?? key, select));
  }
}

// A framework's deep stacks would push the user's own lines off the screen.
function chooseOwnCode() {
  const has = (kind) => profile.frames.some((frame) => frame.kind === kind);
  const values = profile.views[data.view].values;
  const counts = (entry) => data.isDifference || !profile.labels[entry].has(EXTRA_VIEW);
  const lean = (sum, stack, entry) =>
    sum + (stack.length > DEEP ? 4 : -1) * values[entry] * counts(entry);
  controls.own.parentElement.hidden = !has("own") || !(has("library") || has("native"));
  defaults.own = has("own") && !has("native") && profile.stacks.reduce(lean, 0) > 0;
  for (const kind of ["own", "library", "native"]) {
    document.querySelector(`.legend .${kind}`).hidden = !has(kind);
  }
}

function showAddress() {
  state = readAddress(defaults);
  if (![...buttonViews, ...listedViews].includes(state.view)) state.view = defaults.view;
  for (const input of byId("views").elements) input.checked = input.value === state.view;
  controls.extra.value = listedViews.includes(state.view) ? state.view : "";
  controls.own.checked = state.own;
  controls.inverted.checked = state.inverted;
  controls.search.value = state.search;
  for (const [select, { key, values }] of choices) {
    select.selectedIndex = state.labels.has(key) ? values.indexOf(state.labels.get(key)) + 1 : 0;
  }
  growTree();
  show(tree.follow(state.zoom));
}

function growTree() {
  if (state.own) own ??= ownStacks(profile);
  const isExtra = data.extraViews.includes(state.view);
  const wanted = new Map([...state.labels, [EXTRA_VIEW, isExtra ? state.view : null]]);
  const [stacks, view] = [state.own ? own : profile.stacks, isExtra ? data.view : state.view];
  tree = new Tree(profile, stacks, view, wanted, state.inverted);
  findMatches();
}

function findMatches() {
  const text = state.search.trim().toLowerCase();
  const isMatch = (frame) => frame.title.toLowerCase().includes(text);
  search = text ? tree.search(profile.frames.map(isMatch)) : null;
}

function show(node) {
  // If the page got shorter, it would move under the pointer.
  byId("stacks").style.minHeight = `${Math.ceil(byId("stacks").getBoundingClientRect().height)}px`;
  flame.show(tree, node, search?.shown);
  showStatus();
  const rows = tree.rows(node).filter((row) => !search || search.shown[row.index]);
  table.show(rows, tree.root.total, profile.unit);
}

function showStatus() {
  const [node, whole] = [flame.zoomed, tree.root.total];
  const part = (size) => `${formatAmount(size, profile.unit)} (${formatShare(size, whole)})`;
  const what = state.view.startsWith("spike") ? `added by ${state.view}` : "in all";
  const status = [whole ? `${formatAmount(whole, profile.unit)} ${what}` : "Nothing in this view"];
  if (node.parent) status.push(`zoomed to ${part(node.total)}`);
  if (search) status.push(`the search matches ${part(tree.matching(node, search))}`);
  if (search?.place) status.push(`match ${search.place} of ${search.nodes.length}`);
  byId("status").textContent = status.join(" · ");
  byId("reset").hidden = !node.parent;
}

function zoomTo(node, isNewStep = true) {
  state.zoom = tree.pathTo(node);
  writeAddress(state, defaults, isNewStep);
  show(node);
}

function goToFrame(index) {
  zoomTo(tree.nodesWith(flame.zoomed, (frame) => frame === index)[0] ?? flame.zoomed);
  byId("flame").focus({ preventScroll: true });
  flame.reveal();
}

function goToNextMatch(way) {
  if (!search) return;
  search.nodes ??= tree.nodesWith(tree.root, (frame) => search.shown[frame]);
  const count = search.nodes.length;
  if (!count) return;
  search.place = (((search.place ?? (way > 0 ? 0 : 1)) - 1 + way + count) % count) + 1;
  const node = search.nodes[search.place - 1];
  if (!flame.boxes.has(node)) zoomTo(node);
  flame.select(node);
  flame.reveal();
  showStatus();
}

function change({ target }) {
  if (target === controls.search) {
    const isNewStep = !state.search;
    state.search = target.value;
    findMatches();
    return zoomTo(flame.zoomed, isNewStep);
  }
  const [before, zoomed] = [tree, flame.zoomed];
  if (choices.has(target)) {
    const { key, values } = choices.get(target);
    if (target.selectedIndex) state.labels.set(key, values[target.selectedIndex - 1]);
    else state.labels.delete(key);
  } else if (target.type === "checkbox") state[target.name] = target.checked;
  else state.view = target.value || defaults.view;
  for (const input of byId("views").elements) input.checked = input.value === state.view;
  controls.extra.value = listedViews.includes(state.view) ? state.view : "";
  growTree();
  if (target === controls.own) zoomTo(tree.nearestTo(zoomed, before));
  else zoomTo(target === controls.inverted ? tree.root : tree.follow(state.zoom));
}

function press(event) {
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  const isSearching = event.target === controls.search;
  if (event.key === "Enter" && isSearching) goToNextMatch(event.shiftKey ? -1 : 1);
  else if (event.key === "/" && !isSearching && !event.target.matches("select")) {
    controls.search.focus();
  } else if (event.key === "Escape" && isSearching && state.search) {
    controls.search.value = "";
    change(event);
  } else if (event.key === "Escape" && flame.zoomed.parent) zoomTo(tree.root);
  else return;
  event.preventDefault();
}

controls.addEventListener("submit", (event) => event.preventDefault());
controls.addEventListener("input", change);
byId("reset").addEventListener("click", () => {
  zoomTo(tree.root);
  byId("flame").focus({ preventScroll: true });
});
document.addEventListener("keydown", press);
document.addEventListener("click", (event) => {
  if (event.target.closest("a[href^='#']")) setTimeout(() => byId("stacks").scrollIntoView());
});
addEventListener("popstate", showAddress);

addViews();
addLabelChoices();
chooseOwnCode();
controls.hidden = false;
showAddress();
if (location.hash.length > 1) byId("stacks").scrollIntoView();
