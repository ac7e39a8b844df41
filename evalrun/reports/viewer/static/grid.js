// The case-by-target grid. Only the rows in sight exist, however many there are.

const ROW_HEIGHT = 68;
const TALLEST = 8e6; // Browsers cap an element's height, so past this the scrollbar is scaled.
const PREVIEW_LENGTH = 240;
const HASHED_ID = /^[0-9a-f]{16}/; // Not a name that anyone gave it.

/** What a failed check wanted, in a few words. */
function gistOf({ status, checks = [] }) {
  const check = status === "fail" && checks.find((each) => each.status === "fail");
  if (!check) return "";
  if (!check.expected) return check.reason ?? check.title;
  return check.actual && check.actual.length < 16 ? `${check.actual}, not ${check.expected}` : `expected ${check.expected}`;
}

class Grid {
  rows = [];
  columns = [];
  row = 0; // The keyboard's place.
  column = 0;
  range = [0, 0]; // Of the rows that are drawn.
  #drawn = new Map();

  constructor() {
    this.head = h("div.row.head", { role: "row", "aria-rowindex": 1 });
    this.body = h("div.rows", { role: "rowgroup" });
    this.element = h("div.grid", {
      id: "grid", role: "grid", tabindex: 0, "aria-label": "Cases by target",
      onscroll: () => this.draw(), onkeydown: (event) => this.#key(event),
    }, this.head, this.body);
    new ResizeObserver(() => this.draw()).observe(this.element);
  }

  show(run, rows, columns, keepPlace) {
    Object.assign(this, { run, rows, columns });
    this.element.style.setProperty("--columns", Math.max(columns.length, 1));
    this.element.setAttribute("aria-rowcount", rows.length + 1);
    this.body.style.height = `${Math.min(rows.length * ROW_HEIGHT, TALLEST)}px`;
    const heading = (name, note) => h("div", { role: "columnheader", title: name }, h("strong", null, name), " ", h("span.muted", null, note));
    put(this.head, heading("Case"), columns.map((column) => heading(run.targets[column].name, run.targets[column].model)));
    if (!keepPlace) this.element.scrollTop = this.row = this.column = 0;
    this.#drawn.clear();
    put(this.body, rows.length === 0 && empty("No case matches."));
    this.draw();
  }

  get #sight() {
    return this.element.clientHeight - this.head.offsetHeight;
  }

  /** How many pixels of rows one pixel of scrolling stands for. */
  get #scale() {
    const whole = this.rows.length * ROW_HEIGHT;
    return whole > TALLEST ? (whole - this.#sight) / (TALLEST - this.#sight) : 1;
  }

  draw() {
    const top = this.element.scrollTop * this.#scale;
    const first = Math.max(0, Math.floor(top / ROW_HEIGHT) - 3);
    const end = Math.min(this.rows.length, Math.ceil((top + this.#sight) / ROW_HEIGHT) + 3);
    this.range = [first, end];
    for (const [index, element] of this.#drawn) {
      if (index >= first && index < end) continue;
      element.remove();
      this.#drawn.delete(index);
    }
    for (let index = end - 1; index >= first; index--) {
      if (!this.#drawn.has(index)) {
        this.#drawn.set(index, this.body.insertBefore(this.#rowElement(index), this.#drawn.get(index + 1) ?? null));
      }
      this.#drawn.get(index).style.top = `${this.element.scrollTop + index * ROW_HEIGHT - top}px`;
    }
    this.body.querySelector(".active")?.classList.remove("active");
    const id = `cell-${this.row}-${this.column}`;
    byId(id)?.classList.add("active");
    this.element.setAttribute("aria-activedescendant", id);
  }

  moveTo(row, column = this.column) {
    this.row = Math.max(0, Math.min(row, this.rows.length - 1));
    this.column = Math.max(0, Math.min(column, this.columns.length - 1));
    const lowest = Math.ceil(((this.row + 1) * ROW_HEIGHT - this.#sight) / this.#scale);
    const highest = Math.floor((this.row * ROW_HEIGHT) / this.#scale);
    this.element.scrollTop = Math.min(Math.max(this.element.scrollTop, lowest), highest);
    this.draw();
    byId(`cell-${this.row}-${this.column}`)?.scrollIntoView({ block: "nearest", inline: "nearest" });
  }

  #open(index, column) {
    const row = this.rows[index];
    if (!row) return;
    Object.assign(this, { row: index, column });
    location.hash = linkWith(opening(this.run.suiteOf(row), row.id, this.run.targets[this.columns[column]].name));
  }

  #key(event) {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const page = Math.floor(this.#sight / ROW_HEIGHT);
    const all = this.rows.length;
    const down = { ArrowDown: 1, j: 1, ArrowUp: -1, k: -1, PageDown: page, PageUp: -page, End: all, Home: -all }[event.key];
    const right = { ArrowRight: 1, ArrowLeft: -1 }[event.key];
    if (event.key === "Enter") this.#open(this.row, this.column);
    else if (down || right) this.moveTo(this.row + (down ?? 0), this.column + (right ?? 0));
    else return;
    event.preventDefault();
  }

  #rowElement(index) {
    const { run, columns } = this;
    const row = this.rows[index];
    const [question, ...answers] = [0, ...columns].map(() => h("div.preview", { dir: "auto" }));
    const gists = columns.map(() => h("span.gist"));
    run.details(row).then((details) => {
      put(question, questionOf(details).slice(0, PREVIEW_LENGTH));
      columns.forEach((column, at) => {
        const result = telling(details, run.targets[column].name, row.cells[column]?.status);
        put(answers[at], (result?.error || result?.answer || result?.after?.[0][2])?.slice(0, PREVIEW_LENGTH));
        put(gists[at], result && gistOf(result).slice(0, PREVIEW_LENGTH));
      });
    }).catch(complain);
    const notes = [run.suites.length > 1 && run.suiteOf(row), row.name !== row.id && row.name, ...row.tags.map((tag) => `#${tag}`)];
    return h("div.row", { role: "row", "aria-rowindex": index + 2, style: { height: `${ROW_HEIGHT}px` } },
      h("div", { role: "rowheader", onclick: () => this.#open(index, 0) },
        h("div.line", null, h(HASHED_ID.test(row.id) ? "code.muted" : "strong", null, row.id), h("span.muted", null, notes.filter(Boolean).join(" · "))), question),
      columns.map((column, at) => {
        const cell = row.cells[column];
        return h(`div.${toneOf(cell?.status)}`, { role: "gridcell", id: `cell-${index}-${at}`, onclick: () => this.#open(index, at) },
          cell && h("div.line", null, cellBadges(cell), gists[at]), answers[at]);
      }));
  }
}
