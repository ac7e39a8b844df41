// The case-by-target grid. Only the rows in sight exist, however many there are.

const ROW_HEIGHT = 68;
const TALLEST = 8e6; // Browsers cap an element's height, so past this the scrollbar is scaled.
const PREVIEW_LENGTH = 240;
const HASHED_ID = /^[0-9a-f]{16}/; // Not a name that anyone gave it.
const LONGEST_EXPECTED = 80;
const BEFORE_A_HIT = 24;

/** What a failed check wanted, in a few words. Of a long value, the reason says where it differs. */
function gistOf({ title, name, expected, actual, reason }) {
  const wanted = expected && `expected ${expected}${actual && actual.length < 16 ? `, got ${actual}` : ""}`;
  return name ? `${name}: ${reason || wanted || "failed"}` : (expected?.length > LONGEST_EXPECTED && reason) || wanted || reason || title;
}

/** The start of a text, or the place where `all` has what was searched for. Each line has its own direction. */
function preview(text, all, sought) {
  const source = sought && !sought.test(text) && sought.test(all) ? all.split(TEXT_BREAK).find((each) => sought.test(each)) ?? text : text;
  const from = sought ? Math.max(0, source.search(sought) - BEFORE_A_HIT) : 0;
  const lines = source.slice(from, from + PREVIEW_LENGTH).toWellFormed().split("\n");
  return [from > 0 && "…", lines.map((line) => [h("bdi", null, line), " "])];
}

/** What a cell says of its result: the answer at fault, and the check that it failed. */
function summaryOf(result, name) {
  const faults = faultsOf(result, name);
  const turn = faults[0]?.turn ?? result.turns.at(-1);
  const [first, ...later] = faults.map((fault) => result.turns.indexOf(fault.turn) + 1);
  const where = result.turns.length > 1 ? `turn ${first}${later.length ? ` (also ${later.join(", ")})` : ""}: ` : "";
  const call = [...(turn.before ?? []), ...(turn.after ?? [])].find(([kind]) => kind === "call");
  return {
    text: result.error || turn.answer?.trim() || call?.[2] || "(empty answer)",
    gist: faults.length > 0 && !result.error ? where + gistOf(faults[0].checks[0]) : "",
  };
}

class Grid {
  rows = [];
  columns = [];
  row = 0; // The keyboard's place.
  column = 0;
  range = [0, 0]; // Of the rows that are drawn.
  #drawn = new Map();

  /** `ready()` resolves once the rows are those that the reader has asked for. */
  constructor(ready) {
    this.ready = ready;
    this.head = h("div.row.head", { role: "row", "aria-rowindex": 1 });
    this.body = h("div.rows", { role: "rowgroup" });
    this.element = h("div.grid", {
      id: "grid", role: "grid", tabindex: 0, "aria-label": "Cases by target",
      onscroll: () => this.draw(), onkeydown: (event) => this.press(event),
    }, this.head, this.body);
    new ResizeObserver(() => this.draw()).observe(this.element);
  }

  show(run, { rows, columns, gate, sought }, keepPlace) {
    // While a run goes on, a row that is as it was stays, and so does a click or a selection in it.
    const isSame = (a, b) => a.suite === b?.suite && a.id === b.id && JSON.stringify(a.cells) === JSON.stringify(b.cells);
    for (const [index, element] of this.#drawn) {
      if (!keepPlace || !isSame(this.rows[index], rows[index])) this.#forget(index, element);
    }
    Object.assign(this, { run, rows, columns, gate, sought });
    this.element.style.setProperty("--columns", Math.max(columns.length, 1));
    this.element.setAttribute("aria-rowcount", rows.length + 1);
    this.body.style.height = `${Math.min(rows.length * ROW_HEIGHT, TALLEST)}px`;
    const heading = (name, note) => h("div", { role: "columnheader", title: name }, h("strong", null, name), " ", h("span.muted", null, note));
    put(this.head, heading("Case"), columns.map((column) => heading(run.targets[column].name, run.targets[column].model)));
    if (!keepPlace) this.element.scrollTop = this.row = this.column = 0;
    if (this.#drawn.size === 0) put(this.body, rows.length === 0 && empty("No case matches."));
    this.draw();
  }

  #forget(index, element) {
    element.remove();
    this.#drawn.delete(index);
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
      if (index < first || index >= end || element.unread) this.#forget(index, element);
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

  async press(event) {
    const page = Math.floor(this.#sight / ROW_HEIGHT);
    const down = { ArrowDown: 1, j: 1, ArrowUp: -1, k: -1, PageDown: page, PageUp: -page, End: Infinity, Home: -Infinity }[event.key];
    const right = { ArrowRight: 1, ArrowLeft: -1 }[event.key];
    if (event.altKey || event.ctrlKey || event.metaKey || !(down || right || event.key === "Enter")) return;
    event.preventDefault();
    await this.ready();
    if (event.key === "Enter") this.#open(this.row, this.column);
    else this.moveTo(this.row + (down ?? 0), this.column + (right ?? 0));
  }

  #rowElement(index) {
    const { run, columns, gate, sought } = this;
    const row = this.rows[index];
    const [question, ...answers] = [0, ...columns].map(() => h("div.preview"));
    const gists = columns.map(() => h("span.gist"));
    // Dragging over text selects it, and opens nothing.
    const opener = (at) => () => (getSelection().isCollapsed || !element.contains(getSelection().anchorNode)) && this.#open(index, at);
    const notes = [run.suites.length > 1 && run.suiteOf(row), ...notesOn(row)].filter(Boolean);
    const element = h("div.row", { role: "row", "aria-rowindex": index + 2, style: { height: `${ROW_HEIGHT}px` } },
      h("div", { role: "rowheader", onclick: opener(0) },
        markHits(h("div.line", null, h(HASHED_ID.test(row.id) ? "code.muted" : "strong", null, row.id), h("span.muted", null, notes.join(" · "))), sought), question),
      columns.map((column, at) => {
        const cell = row.cells[column];
        return h(`div.${toneOf(cell?.gates[gate?.number] ? gate.status : cell?.status)}`, { role: "gridcell", id: `cell-${index}-${at}`, onclick: opener(at) },
          cell && h("div.line", null, cellBadges(cell, gate), gists[at]), answers[at]);
      }));
    run.details(row).then((details) => {
      markHits(put(question, preview(questionOf(details.input, details.results[0]?.turns[0]), row.texts?.own, sought)), sought);
      columns.forEach((column, at) => {
        const result = telling(details, run.targets[column].name, row.cells[column]?.status, gate?.check);
        if (!result) return;
        const { text, gist } = summaryOf(result, gate?.check);
        markHits(put(answers[at], preview(text, row.texts?.answers[column], sought)), sought);
        put(gists[at], gist.slice(0, PREVIEW_LENGTH));
      });
    }).catch((error) => {
      element.unread = true;
      complain(error);
    });
    return element;
  }
}
