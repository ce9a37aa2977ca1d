// The sortable table of lines under the flame graph.

import { describePlace, element, formatAmount, formatShare } from "./format.js";

const FIRST_ROWS = 15;
const MORE_ROWS = 100;
const COLUMNS = ["line", "memory", "self", "error", "blocks", "total"];
const TEXT_COLUMNS = ["line", "memory"];
const MEANINGS = {
  memory: "Python objects, native blocks, or resident pages",
  self: "In this line itself",
  error: "One standard error of self",
  total: "With all that it called",
};

export class Table {
  constructor(table, more, onChoice) {
    Object.assign(this, { table, more, onChoice, sortedBy: "self", descending: true });
    this.headings = new Map(COLUMNS.map((column) => [column, this.heading(column)]));
    table.tHead.append(element("tr", {}, ...this.headings.values()));
    more.addEventListener("click", () => {
      this.limit += MORE_ROWS;
      this.draw();
    });
  }

  heading(column) {
    const onclick = () => {
      this.descending =
        column === this.sortedBy ? !this.descending : !TEXT_COLUMNS.includes(column);
      this.sortedBy = column;
      this.draw();
    };
    const button = element(
      "button",
      { type: "button", title: MEANINGS[column] ?? "", onclick },
      column,
    );
    return element("th", { className: column, scope: "col" }, button);
  }

  show(rows, whole, unit) {
    Object.assign(this, { rows, whole, unit, limit: FIRST_ROWS });
    this.columns = COLUMNS.filter(
      (column) => ["line", "self", "total"].includes(column) || rows.some((row) => row[column]),
    );
    this.draw();
  }

  draw() {
    const { sortedBy, descending } = this;
    const collator = new Intl.Collator("en", { numeric: true });
    const compare =
      {
        line: (a, b) => collator.compare(a.frame.title, b.frame.title),
        memory: (a, b) => collator.compare(a.memory, b.memory),
      }[sortedBy] ?? ((a, b) => a[sortedBy] - b[sortedBy]);
    this.rows.sort((a, b) => (descending ? compare(b, a) : compare(a, b)) || b.total - a.total);
    for (const [column, heading] of this.headings) {
      heading.hidden = !this.columns.includes(column);
      heading.ariaSort = column === sortedBy ? (descending ? "descending" : "ascending") : null;
    }
    this.table.tBodies[0].replaceChildren(
      ...this.rows.slice(0, this.limit).map((row) => this.line(row)),
    );
    this.more.hidden = this.rows.length <= this.limit;
    this.more.textContent = `Show more of ${this.rows.length.toLocaleString("en")} lines`;
  }

  line(row) {
    const amount = (value) => (value ? formatAmount(value, this.unit) : "");
    const share = (value) => element("small", {}, value ? formatShare(value, this.whole) : "");
    const cells = {
      line: [
        element("button", { type: "button", title: "Zoom to it" }, ...describePlace(row.frame)),
      ],
      memory: [row.memory],
      self: [amount(row.self), share(row.self)],
      error: [row.error ? `± ${amount(row.error)}` : ""],
      blocks: [row.blocks ? row.blocks.toLocaleString("en") : ""],
      total: [amount(row.total), share(row.total)],
    };
    if (row.error && row.self <= 2 * row.error) {
      cells.line.push(element("div", { className: "remark" }, "too few samples"));
    }
    const cell = (column) => element("td", { className: column }, ...cells[column]);
    const onclick = () => getSelection().isCollapsed && this.onChoice(row.index);
    return element("tr", { onclick }, ...this.columns.map(cell));
  }
}
