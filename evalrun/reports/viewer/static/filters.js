// Which rows and columns of the grid an address selects.

const FILTERS = ["status", "suite", "target", "tag", "disagree", "gate", "q"];
const BLOCKS_AT_ONCE = 6;

/** Whether any case counts against the gate. None does against one on cost or latency. */
const blames = (run, gate) => run.cells.some((cell) => cell.gates.includes(gate.number));
const gateOf = (run, state) => run.gates.find(({ number }) => String(number) === state.gate);

/** The cases that count against a gate; if none does, all that it covers. */
function gateFilter(run, gate) {
  const column = run.column(gate.target);
  if (blames(run, gate)) return (row) => row.cells[column]?.gates.includes(gate.number);
  return (row) => run.suiteOf(row) === gate.suite && (!gate.tags.length || gate.tags.some((tag) => row.tags.includes(tag)));
}

function selectedColumns(run, state) {
  const gate = gateOf(run, state);
  const target = state.target ?? gate?.target;
  const suite = run.suites.find(({ name }) => name === (state.suite ?? gate?.suite));
  const wanted = (name) => (target ? name === target : (suite?.targets.includes(name) ?? true));
  return run.targets.flatMap(({ name }, column) => (wanted(name) ? [column] : []));
}

/** Resolves to null if `stale()` became true while answers were searched. */
async function selectedRows(run, state, columns, stale) {
  const gate = gateOf(run, state);
  // Once a run has ended, its scores count missing results as errors.
  const statuses = state.status === "error" && !run.live ? ["error", "missing"] : [state.status];
  const fits = (cell) => cell && (!state.status || statuses.includes(cell.status) || cell.marks.includes(state.status));
  const tests = [
    state.suite && ((row) => run.suiteOf(row) === state.suite),
    state.tag && ((row) => row.tags.includes(state.tag)),
    gate && gateFilter(run, gate),
    (row) => columns.some((column) => fits(row.cells[column])),
    state.disagree && disagrees,
  ].filter(Boolean);
  const rows = run.rows.filter((row) => tests.every((test) => test(row)));
  const query = state.q?.trim().toLowerCase();
  if (!query) return rows;
  if (!(await readTexts(run, rows, stale))) return null;
  return rows.filter(({ texts }) => texts.own.includes(query) || columns.some((column) => texts.answers[column].includes(query)));
}

/** One target passes the case and another fails it. An error is no opinion. */
function disagrees({ cells }) {
  return cells.some((cell) => cell?.status === "pass") && cells.some((cell) => cell?.status === "fail");
}

/** Gives each row the texts that a search looks through, once. */
async function readTexts(run, rows, stale) {
  const waiting = [...Map.groupBy(rows.filter((row) => !row.texts), (row) => run.blockOf(row)).values()];
  const reader = async () => {
    while (waiting.length && !stale()) {
      for (const row of waiting.shift()) row.texts = textsOf(run, row, await run.details(row));
    }
  };
  await Promise.all(Array.from({ length: BLOCKS_AT_ONCE }, reader));
  return !stale();
}

function textsOf(run, row, { input, results }) {
  const said = (parts = []) => parts.map(([, , text]) => text);
  const checked = (checks = []) => checks.map((check) => [check.expected, check.actual, check.reason, checked(check.children)]);
  const joined = (texts) => texts.flat(Infinity).join("\n").toLowerCase();
  const answered = (each) => [each.answer, each.error, said(each.transcript), said(each.before), said(each.after), checked(each.checks)];
  return {
    own: joined([row.id, row.name, row.tags, said(input)]),
    answers: run.targets.map(({ name }) => joined(results.filter(({ target }) => target === name).map(answered))),
  };
}
