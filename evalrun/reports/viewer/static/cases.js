// The Cases view: the filters above the grid.

const SEARCH_PAUSE = 120;
const STATUSES = ["fail", "error", "pass", "missing"];

class CasesView {
  grid = new Grid();
  #asked = 0;
  #filters = null;
  #run = null;
  #query = ""; // The last that the box and the address agreed on.

  constructor() {
    let pause;
    this.search = h("input", {
      id: "search", type: "search", placeholder: "Search cases, answers and reasons  ( / )", "aria-label": "Search",
      oninput: () => {
        clearTimeout(pause);
        pause = setTimeout(() => this.element.isConnected && adjust({ q: (this.#query = this.search.value) }), SEARCH_PAUSE);
      },
      onkeydown: (event) => event.key === "Enter" && this.grid.element.focus(),
    });
    this.controls = h("div.controls");
    this.total = h("span.muted", { id: "total", role: "status" });
    this.gate = h("div");
    this.element = h("div.cases", null, h("div.toolbar", null, this.search, this.controls, this.total), this.gate, this.grid.element);
  }

  async show(run, state) {
    const filters = hashOf(Object.fromEntries(FILTERS.map((name) => [name, state[name]])));
    const same = filters === this.#filters && run.key === this.#run?.key;
    if (same && run === this.#run) return;
    [this.#filters, this.#run] = [filters, run];
    const asked = ++this.#asked;
    if (!same && (state.q ?? "") !== this.#query) this.search.value = this.#query = state.q ?? "";
    // A live run must not close a menu that is open.
    if (!same || !this.controls.contains(document.activeElement)) keepingFocus(() => this.#drawControls(run, state));
    if (state.q && !same) put(this.total, "Searching…");
    const columns = selectedColumns(run, state);
    const rows = await selectedRows(run, state, columns, () => asked !== this.#asked);
    // Read first, so that the rows of a live run do not blink.
    if (same && rows) await Promise.all(rows.slice(...this.grid.range).map((row) => run.details(row)));
    if (asked !== this.#asked) return;
    put(this.total, rows.length < run.rows.length && `${count(rows.length)} of `, plural(run.rows.length, "case"));
    this.grid.show(run, rows, columns, same);
  }

  #drawControls(run, state) {
    const filter = (name, any, values) => (values.length > 0 || state[name]) && select(
      name, [["", any], ...[...new Set([...values, state[name] ?? []].flat())].map((value) => [value, value])],
      state[name] ?? "", (value) => adjust({ [name]: value }));
    const several = (things) => (things.length > 1 ? things.map(({ name }) => name) : []);
    run.tags ??= [...new Set(run.rows.flatMap((row) => row.tags))].sort();
    put(this.controls,
      filter("status", "Any status", [...STATUSES, ...run.cells.flatMap((cell) => cell.marks)]),
      filter("suite", "All suites", several(run.suites)),
      filter("target", "All targets", several(run.targets)),
      filter("tag", "Any tag", run.tags),
      run.targets.length > 1 && h("label", null, h("input", {
        id: "disagree", type: "checkbox", checked: Boolean(state.disagree),
        onchange: (event) => adjust({ disagree: event.target.checked && "1" }),
      }), "Targets disagree"),
      FILTERS.some((name) => state[name]) && h("a", { href: linkTo({ view: "cases" }) }, "Clear"));
    const gate = gateOf(run, state);
    put(this.gate, gate && h("p.line.gate-note", null, badge(gate.status, gate.word), h("strong", null, gate.subject), h("code", null, gate.name), gate.reason));
  }
}
