// A titled table that can be sorted and leafed through. Its cells are kept and rewritten, so focus stays in it.

/**
 * A column has a `name`, a row's `value` to sort by, and the `text` of a value if it is not one itself.
 * With `choose(row)` its cells are buttons.
 */
const column = (name, value, text = String, choose = undefined) => ({ name, value, text, choose });

/** What has no value, such as the end of a flow that never ended, counts as the greatest. */
function compareValues(one, other) {
  if (typeof one === "string") return byName(one, other);
  const [a, b] = [one, other].map((value) => (Number.isFinite(value) ? value : Number.MAX_VALUE));
  return a - b;
}

function withChildren(parent, length, make) {
  while (parent.children.length > length) parent.lastElementChild.remove();
  while (parent.children.length < length) parent.append(make());
  return [...parent.children];
}

class Table {
  firstRow = 0;

  constructor(parent, className, pageRows = 8) {
    this.pageRows = pageRows;
    this.root = byId("table").content.firstElementChild.cloneNode(true);
    this.root.classList.add(className);
    parent.append(this.root);
    this.part(".earlier").onclick = () => this.leaf(-1);
    this.part(".later").onclick = () => this.leaf(1);
  }

  part(selector) {
    return this.root.querySelector(selector);
  }

  /** `content` has a `title`, `columns`, `rows` and perhaps a `note`. Without it the table is hidden. */
  show(content) {
    this.root.hidden = !content;
    if (content?.subject !== this.content?.subject) this.firstRow = 0;
    this.content = content;
    if (!content) return;
    const by = content.columns.find(({ name }) => name === this.order?.name);
    this.rows = by ? content.rows.toSorted((one, other) => this.order.sign * compareValues(by.value(one), by.value(other))) : content.rows;
    setText(this.part("h3"), content.title);
    setText(this.part(".note"), content.note ?? "");
    this.part("table").hidden = !this.rows.length;
    this.fillHead();
    this.leaf(0);
  }

  /** Names sort upwards at first, and figures downwards. */
  sortBy({ name, value }) {
    const usual = typeof value(this.rows[0]) === "string" ? 1 : -1;
    this.order = { name, sign: this.order?.name === name ? -this.order.sign : usual };
    this.firstRow = 0;
    this.show(this.content);
  }

  fillHead() {
    const { columns } = this.content;
    withChildren(this.part("thead tr"), columns.length, () => element("th", { scope: "col" }, element("button"))).forEach((cell, n) => {
      cell.ariaSort = columns[n].name === this.order?.name ? (this.order.sign > 0 ? "ascending" : "descending") : null;
      cell.firstChild.onclick = () => this.sortBy(columns[n]);
      setText(cell.firstChild, columns[n].name);
    });
  }

  leaf(pages) {
    const { rows, pageRows } = this;
    this.firstRow = clamp(this.firstRow + pages * pageRows, 0, pageRows * Math.max(0, Math.ceil(rows.length / pageRows) - 1));
    const shown = rows.slice(this.firstRow, this.firstRow + pageRows);
    withChildren(this.part("tbody"), shown.length, () => element("tr")).forEach((line, n) => this.fillRow(line, shown[n]));
    this.part(".pages").hidden = rows.length <= pageRows;
    setText(this.part(".range"), `${count(this.firstRow + 1)} to ${count(this.firstRow + shown.length)} of ${count(rows.length)}`);
  }

  fillRow(line, row) {
    const { columns } = this.content;
    withChildren(line, columns.length, () => element("td")).forEach((cell, n) => {
      const { value, text, choose } = columns[n];
      const tag = choose ? "BUTTON" : "SPAN";
      if (cell.firstChild?.tagName !== tag) cell.replaceChildren(element(tag));
      setText(cell.firstChild, (cell.title = text(value(row), row)));
      cell.firstChild.onclick = choose ? () => choose(row) : null;
    });
  }
}
