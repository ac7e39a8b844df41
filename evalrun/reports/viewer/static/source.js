// Where documents come from: packed into this page, or from `evalrun serve` under the same names.

const packed = new Map([...document.querySelectorAll("script[data-name]")].map((each) => [each.dataset.name, each]));
const served = packed.size === 0;
const BLOCKS_KEPT = 60;
const UNREACHABLE = "The server cannot be reached.";

async function fetchJson(path, options) {
  const response = await fetch(path, options).catch(() => Promise.reject(new Error(UNREACHABLE)));
  if (response.ok) return response.json();
  const body = await response.json().catch(() => ({}));
  throw new Error(body.error?.details?.[0].message ?? body.error ?? `The server answered ${response.status}.`);
}

async function load(name) {
  if (served) return fetchJson(`api/viewer/${name}`);
  if (!packed.has(name)) throw new Error("That is not part of this report.");
  const text = atob(packed.get(name).textContent);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"))).json();
}

/** {id, stamp} of the run that a REF names now. */
const findRun = (ref) => load(`find?${new URLSearchParams({ ref })}`);

/** A run as it stood when it was opened: its overview, its grid, and its cases on demand. */
class Run {
  #blocks = new Map();
  #byId = null;
  #explanation = null;

  static async open(key) {
    return new Run(await load(`runs/${key}`), await load(`runs/${key}/grid`));
  }

  constructor(overview, grid) {
    Object.assign(this, overview);
    // A grid holds few different cells, so rows share them.
    const known = new Map();
    const shared = (cell) => {
      const [status, passes, repeats, marks, gates] = cell;
      const key = `${status}|${passes}|${repeats}|${marks}|${Object.entries(gates)}`;
      if (!known.has(key)) known.set(key, { status, passes, repeats, marks, gates });
      return known.get(key);
    };
    this.rows = grid.map(([suite, position, id, name, tags, cells]) => (
      { suite, position, id, name, tags, cells: cells.map((cell) => cell && shared(cell)) }
    ));
    this.cells = [...known.values()];
  }

  holds(name) {
    return served || packed.has(`runs/${this.key}/${name}`);
  }

  async explanation() {
    return (this.#explanation ??= await this.document("causes"));
  }

  /** After a label is given, its case must be read again. */
  forgetCases() {
    this.#blocks.clear();
  }

  document(name) {
    return load(`runs/${this.key}/${name}`);
  }

  column(target) {
    return this.targets.findIndex(({ name }) => name === target);
  }

  suiteOf(row) {
    return this.suites[row.suite].name;
  }

  /** Without a suite, the first case of that id. */
  find(suite, id) {
    if (suite == null) return this.rows.find((row) => row.id === id);
    this.#byId ??= new Map(this.rows.map((row) => [`${row.suite} ${row.id}`, row]));
    return this.#byId.get(`${this.suites.findIndex(({ name }) => name === suite)} ${id}`);
  }

  blockOf(row) {
    return `cases/${row.suite}/${Math.floor(row.position / this.casesInABlock)}`;
  }

  /** A case's input and results. */
  async details(row) {
    const name = this.blockOf(row);
    const block = this.#blocks.get(name) ?? this.document(name);
    this.#blocks.delete(name);
    const cases = this.#blocks.set(name, block).get(name);
    if (this.#blocks.size > BLOCKS_KEPT) this.#blocks.delete(this.#blocks.keys().next().value);
    cases.catch(() => this.#blocks.delete(name));
    return (await cases)[row.position] ?? { input: [], results: [] };
  }
}
