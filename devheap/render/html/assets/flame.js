// The flame graph: callers above what they call, each as wide as its share.

import { describePlace, element, formatAmount, formatShare } from "./format.js";

const ROW_HEIGHT = 22;
const NARROWEST = 3;
const NARROWEST_WITH_TEXT = 28;
const MOST_BOXES = 1500;
const SHADES = 4;
const ALL = { name: "all", place: "", title: "all", source: "", group: "", kind: "all" };

export class Flame {
  constructor(area, detail, onZoom) {
    Object.assign(this, { area, detail, onZoom, nodes: new Map(), boxes: new Map() });
    area.addEventListener("click", (event) => this.zoom(this.nodes.get(event.target)));
    area.addEventListener("pointerover", (event) => this.describe(this.nodes.get(event.target)));
    area.addEventListener("pointerleave", () => this.describe(this.selected));
    area.addEventListener("keydown", (event) => this.press(event));
    new ResizeObserver(() => this.tree && area.clientWidth !== this.width && this.draw()).observe(
      area,
    );
  }

  show(tree, zoomed, matches) {
    const isAnotherTree = tree !== this.tree;
    if (zoomed !== this.zoomed) this.selected = zoomed;
    if (isAnotherTree) this.area.scrollTop = 0;
    Object.assign(this, { tree, zoomed, matches });
    this.draw();
    if (isAnotherTree) this.area.scrollTop = (zoomed.depth - 4) * ROW_HEIGHT;
  }

  zoom(node) {
    if (node) this.onZoom(node.smaller ? node.parent : node);
  }

  // Where each box goes, as shares of the width. The narrowest callees of a frame share one box.
  layout() {
    const above = [];
    for (let node = this.zoomed; node; node = node.parent)
      above.unshift({ node, left: 0, width: 1 });
    for (let least = NARROWEST / (this.width || 1000); ; least *= 2) {
      const below = [above.at(-1)];
      for (let at = 0; at < below.length && (below.length <= MOST_BOXES || least > 0.5); at++) {
        let left = below[at].left;
        for (const node of this.calleesToDraw(below[at].node, least * this.zoomed.total)) {
          const width = node.total / this.zoomed.total;
          below.push({ node, left, width });
          left += width;
        }
      }
      if (below.length <= MOST_BOXES || least > 0.5) return above.concat(below.slice(1));
    }
  }

  calleesToDraw(parent, least) {
    const all = parent.smaller ? [] : this.tree.children(parent);
    const count = all.findIndex((node) => node.total < least);
    if (count < 0) return all;
    const total = all.slice(count).reduce((sum, node) => sum + node.total, 0);
    const rest = { smaller: all.length - count, depth: parent.depth + 1, parent, total };
    return [...all.slice(0, count), rest];
  }

  draw() {
    this.width = this.area.clientWidth;
    this.nodes.clear();
    this.boxes.clear();
    const placed = this.layout();
    const canvas = element("div", { role: "none" }, ...placed.map((each) => this.box(each)));
    // If the graph got shorter, its boxes would move under the pointer.
    const inView = this.area.scrollTop + this.area.clientHeight;
    canvas.style.height = `${Math.max(inView, (placed.at(-1).node.depth + 1) * ROW_HEIGHT)}px`;
    this.area.replaceChildren(canvas);
    this.select(this.boxes.has(this.selected) ? this.selected : this.zoomed);
  }

  box({ node, left, width }) {
    const frame = this.frameOf(node);
    const box = element("div", { id: `box-${this.boxes.size}`, role: "treeitem" });
    const shade = [...frame.group].reduce((sum, letter) => sum + letter.charCodeAt(0), 0) % SHADES;
    box.classList.add("box", frame.kind, `shade-${shade}`);
    box.classList.toggle("above", node.depth < this.zoomed.depth);
    if (this.matches) box.classList.add(this.matches[node.frame] ? "match" : "other");
    box.style.cssText = `left:${left * 100}%;width:${width * 100}%;top:${node.depth * ROW_HEIGHT}px`;
    if (width * this.width >= NARROWEST_WITH_TEXT) {
      const place = frame.place.match(/([^/]*\/__init__\.py)?[^/]*$/)[0];
      const [first, second] =
        frame.name === "<module>" ? [place, frame.source] : [frame.name, place];
      box.append(element("span", {}, first), " ", element("small", {}, second));
    }
    box.ariaLevel = node.depth + 1;
    box.ariaLabel = `${frame.title}, ${formatAmount(node.total, this.tree.profile.unit)}`;
    this.nodes.set(box, node);
    this.boxes.set(node, box);
    return box;
  }

  frameOf(node) {
    if (node.smaller) {
      const name = `${node.smaller.toLocaleString("en")} too narrow to draw`;
      return { ...ALL, name, title: `${name}; zoom in, or see the table`, kind: "smaller" };
    }
    return this.tree.profile.frames[node.frame] ?? ALL;
  }

  select(node) {
    const [before, box] = [this.boxes.get(this.selected), this.boxes.get(node)];
    if (!box) return;
    if (before) before.ariaSelected = "false";
    box.ariaSelected = "true";
    this.area.setAttribute("aria-activedescendant", box.id);
    this.selected = node;
    this.describe(node);
  }

  reveal() {
    const top = this.selected.depth * ROW_HEIGHT;
    const lowest = top + 4 * ROW_HEIGHT - this.area.clientHeight;
    this.area.scrollTop = Math.max(lowest, Math.min(this.area.scrollTop, top - ROW_HEIGHT));
    this.boxes.get(this.selected)?.scrollIntoView({ block: "nearest" });
  }

  describe(node) {
    if (!node) return;
    const amount = element("b", {}, formatAmount(node.total, this.tree.profile.unit));
    this.detail.replaceChildren(
      element("div", { className: "what" }, ...describePlace(this.frameOf(node))),
      element(
        "div",
        { className: "amount" },
        amount,
        formatShare(node.total, this.tree.root.total),
      ),
    );
  }

  press(event) {
    const node = this.selected;
    const row = [...this.boxes.keys()].filter((other) => other.depth === node.depth);
    const action = {
      ArrowUp: () => this.select(node.parent),
      ArrowDown: () => this.select([...this.boxes.keys()].find((each) => each.parent === node)),
      ArrowLeft: () => this.select(row[row.indexOf(node) - 1]),
      ArrowRight: () => this.select(row[row.indexOf(node) + 1]),
      Enter: () => this.zoom(node),
      " ": () => this.zoom(node),
    }[event.key];
    if (!action || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    action();
    this.reveal();
  }
}
