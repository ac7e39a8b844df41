// The Cases view: the filters above the grid.

const SEARCH_PAUSE = 120;
const STATUSES = ["fail", "error", "pass"];

class CasesView {
  grid = new Grid(() => this.#search());
  #asked = 0;
  #shown = {}; // The run and the filters that the grid holds.
  #query = ""; // The last that the box and the address agreed on.
  #pause = null;

  constructor() {
    this.search = h("input", {
      id: "search", type: "search", placeholder: "Search cases, answers and reasons  ( / )", "aria-label": "Search",
      oninput: () => {
        clearTimeout(this.#pause);
        this.#pause = setTimeout(() => this.#search(), SEARCH_PAUSE);
      },
      onkeydown: (event) => event.key === "Enter" && this.grid.element.focus(),
    });
    this.controls = h("div.controls");
    this.total = h("span.muted", { id: "total", role: "status" });
    this.reason = h("div");
    this.element = h("div.cases", null, h("div.toolbar", null, this.search, this.controls, this.total), this.reason, this.grid.element);
  }

  /** Resolves once the grid holds what the box asks for. */
  #search() {
    clearTimeout(this.#pause);
    return this.element.isConnected && this.search.value !== this.#query ? adjust({ q: (this.#query = this.search.value) }) : drawing;
  }

  async show(run, state) {
    const filters = hashOf(Object.fromEntries(FILTERS.map((name) => [name, state[name]])));
    const same = filters === this.#shown.filters && run.key === this.#shown.run?.key;
    const asked = ++this.#asked;
    if (same && run === this.#shown.run) return this.grid.draw();
    if ((state.q ?? "") !== this.#query) this.search.value = this.#query = state.q ?? "";
    // A live run must not close a menu that is open.
    if (!same || !this.controls.contains(document.activeElement)) keepingFocus(() => this.#drawControls(run, state));
    if (!same) this.#shown = {};
    if (state.q && !same) put(this.total, "Searching…");
    const chosen = await selection(run, state, () => asked !== this.#asked);
    // Read first, so that the rows of a live run do not blink.
    if (same && chosen) await Promise.all(chosen.rows.slice(...this.grid.range).map((row) => run.details(row)));
    if (asked !== this.#asked) return;
    const { rows, gate, cause } = chosen;
    this.#shown = { run, filters };
    put(this.total, rows.length < run.rows.length && `${count(rows.length)} of `, plural(run.rows.length, "case"));
    put(this.reason,
      gate && h("p.line", null, badge(gate.status, gate.word), h("strong", null, gate.subject), h("code", null, gate.name), gate.reason),
      cause && h("p.line", null, badge(cause.status), h("strong", null, cause.title), cause.check && h("code", null, cause.check), cause.cause));
    this.grid.show(run, chosen, same);
  }

  #drawControls(run, state) {
    const filter = (name, any, values) => (values.length > 0 || state[name]) && select(
      name, [["", any], ...[...new Set([...values, state[name] ?? []].flat())].map((value) => [value, value])],
      state[name] ?? "", (value) => adjust({ [name]: value }));
    const several = (things) => (things.length > 1 ? things.map(({ name }) => name) : []);
    run.tags ??= [...new Set(run.rows.flatMap((row) => row.tags))].sort();
    put(this.controls,
      filter("status", "Any status", [...STATUSES, ...run.cells.flatMap((cell) => [cell.status, ...cell.marks])]),
      filter("suite", "All suites", several(run.suites)),
      filter("target", "All targets", several(run.targets)),
      filter("tag", "Any tag", run.tags),
      run.targets.length > 1 && h("label", null, h("input", {
        id: "disagree", type: "checkbox", checked: Boolean(state.disagree),
        onchange: (event) => adjust({ disagree: event.target.checked && "1" }),
      }), "Targets disagree"),
      FILTERS.some((name) => state[name]) && h("a", { href: linkTo({ view: "cases" }) }, "Clear"));
  }
}
