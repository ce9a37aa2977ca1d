// Connects the controls to the flame graph and the table.

import { Flame } from "./flame.js";
import { element, formatAmount, formatShare } from "./format.js";
import { MEMORY_KIND, ownStacks, readData, Tree, unpack } from "./stacks.js";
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
const flame = new Flame(byId("flame"), byId("detail"), showZoomed);
const table = new Table(byId("lines"), byId("more"));
const wantedLabels = new Map();
let own = null;
let tree = null;
let matches = null;

function addViews() {
  for (const name of Object.keys(profile.views)) {
    const checked = name === data.view;
    const input = element("input", { type: "radio", name: "view", value: name, checked });
    byId("views").append(element("label", {}, input, name));
  }
  byId("views").hidden = Object.keys(profile.views).length < 2;
}

function addLabelChoices() {
  for (const key of new Set(profile.labelSets.flatMap((labels) => [...labels.keys()]))) {
    const values = [...new Set(profile.labelSets.map((labels) => labels.get(key) ?? null))].sort();
    if (values.length < 2) continue;
    const options = ["all", ...values].map((value) => element("option", {}, value ?? "(none)"));
    const select = element("select", {}, ...options);
    select.addEventListener("input", () => {
      if (select.selectedIndex) wantedLabels.set(key, values[select.selectedIndex - 1]);
      else wantedLabels.delete(key);
    });
    byId("choices").append(element("label", {}, LABEL_NAMES.get(key) ?? key, select));
  }
}

// A framework's deep stacks would push the user's own lines off the screen.
function chooseOwnCode() {
  const has = (kind) => profile.frames.some((frame) => frame.kind === kind);
  const values = profile.views[data.view].values;
  const lean = (sum, stack, entry) => sum + (stack.length > DEEP ? 4 : -1) * values[entry];
  controls.own.parentElement.hidden = !has("own") || !(has("library") || has("native"));
  controls.own.checked = has("own") && !has("native") && profile.stacks.reduce(lean, 0) > 0;
  for (const kind of ["own", "library", "native"]) {
    document.querySelector(`.legend .${kind}`).hidden = !has(kind);
  }
}

function showTree() {
  if (controls.own.checked) own ??= ownStacks(profile);
  const stacks = controls.own.checked ? own : profile.stacks;
  const view = new FormData(controls).get("view");
  tree = new Tree(profile, stacks, view, wantedLabels, controls.inverted.checked);
  showMatches();
}

function showMatches() {
  const text = controls.search.value.trim().toLowerCase();
  matches = text ? profile.frames.map((frame) => frame.title.toLowerCase().includes(text)) : null;
  flame.show(tree, matches);
  showZoomed();
}

function showZoomed() {
  const [node, whole] = [flame.zoomed, tree.root.total];
  const part = (size) => `${formatAmount(size, profile.unit)} (${formatShare(size, whole)})`;
  const status = [whole ? `${formatAmount(whole, profile.unit)} in all` : "Nothing in this view"];
  if (node.parent) status.push(`zoomed to ${part(node.total)}`);
  if (matches) status.push(`the search matches ${part(tree.matching(node, matches))}`);
  byId("status").textContent = status.join(" · ");
  byId("reset").hidden = !node.parent;
  const rows = tree.rows(node).filter((row) => !matches || matches[row.index]);
  table.show(rows, whole, profile.unit);
}

controls.addEventListener("submit", (event) => event.preventDefault());
controls.addEventListener("input", (event) =>
  event.target === controls.search ? showMatches() : showTree(),
);
byId("reset").addEventListener("click", () => {
  flame.zoom(tree.root);
  byId("flame").focus();
});
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === controls.search) return;
  event.preventDefault();
  controls.search.focus();
});

addViews();
addLabelChoices();
chooseOwnCode();
showTree();
