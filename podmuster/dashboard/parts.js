// What the sections share. Text only ever enters the page through append() and textContent.

const UNITS = [["d", 86400], ["h", 3600], ["m", 60], ["s", 1]];
const MORE_ROWS = 200;

export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.filter(Boolean));
  return made;
}

export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

export function seconds(timestamp) {
  return timestamp ? Date.parse(timestamp) / 1000 : null;
}

export function duration(length) {
  let rest = Math.max(Math.round(length), 0);
  const parts = [];
  for (const [unit, size] of UNITS) {
    const count = Math.floor(rest / size);
    rest %= size;
    if (count || parts.length) parts.push(count ? count + unit : "");
  }
  return parts.slice(0, 2).join(" ").trim() || "0s";
}

export function resources(listed) {
  return Object.entries(listed).map(([name, amount]) => `${amount} ${name}`).join(", ");
}

export function jobName(job) {
  const name = element("span", "name", element("span", "dim", `${job.namespace}/`), job.name);
  name.title = name.textContent;
  return name;
}

// Draws only the first rows, and keeps those that have not changed, so that a selection survives an update.
export class Section {
  #drawn = new Map();

  constructor(id, limit, redraw) {
    this.root = document.getElementById(id);
    this.limit = limit;
    this.root.querySelector("button").addEventListener("click", () => {
      this.limit += MORE_ROWS;
      redraw();
    });
  }

  // Returns each row with its item.
  draw(items, makeRow, nothing) {
    const shown = items.slice(0, this.limit);
    const before = this.#drawn;
    this.#drawn = new Map(shown.map((item) => {
      const key = JSON.stringify(item);
      return [key, before.get(key) ?? makeRow(item)];
    }));
    for (const [key, row] of before) if (!this.#drawn.has(key)) row.remove();
    const list = this.root.querySelector(".rows");
    const rows = [...this.#drawn.values()];
    let next = list.firstChild;
    for (const row of rows) {
      if (row === next) next = next.nextSibling;
      else list.insertBefore(row, next);
    }

    const empty = this.root.querySelector(".empty");
    empty.hidden = items.length > 0;
    setText(empty, nothing);
    this.root.classList.toggle("bare", items.length === 0);
    const left = items.length - shown.length;
    const button = this.root.querySelector("button");
    button.hidden = left === 0;
    setText(button, left > MORE_ROWS ? `Show ${MORE_ROWS} more of ${left}` : `Show ${left} more`);
    return rows.map((row, position) => [row, shown[position]]);
  }
}
