// Which rows and columns of the grid an address selects.

const FILTERS = ["status", "suite", "target", "tag", "disagree", "gate", "cause", "q"];
const BLOCKS_AT_ONCE = 6;
// In what a check expected: the user's own values, apart from the check's wording.
const VALUES = /'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|\/.+\/|[{[].*[}\]]|\S*[\d_]\S*/g;

/** Whether any case counts against the gate. */
const blames = (run, gate) => run.cells.some((cell) => gate.number in cell.gates);
const gateOf = (run, state) => run.gates.find(({ number }) => String(number) === state.gate);

/** The cases that count against a gate; if none does, all that it covers. */
function gateFilter(run, gate) {
  const column = run.column(gate.target);
  if (blames(run, gate)) return (row) => gate.number in (row.cells[column]?.gates ?? {});
  return (row) => run.suiteOf(row) === gate.suite && (!gate.tags.length || gate.tags.some((tag) => row.tags.includes(tag)));
}

async function causeOf(run, key) {
  const among = (causes) => causes.find((cause) => cause.key === key);
  const cause = among(run.errors) ?? (run.failed > 0 && among((await run.explanation())?.flatMap(({ causes }) => causes) ?? []));
  if (!cause) throw new Error("This run has no such cause.");
  return cause;
}

/** {rows, columns}, with the gate, cause and search that chose them; null if `stale()` became true. */
async function selection(run, state, stale) {
  const [gate, cause, sought] = [gateOf(run, state), state.cause && (await causeOf(run, state.cause)), soughtBy(state.q)];
  if (state.gate && !gate) throw new Error("This run has no such gate.");
  const target = state.target ?? (gate || cause)?.target;
  const suite = run.suites.find(({ name }) => name === (state.suite ?? (gate || cause)?.suite));
  const columns = run.targets.flatMap(({ name }, column) => ((target ? name === target : (suite?.targets.includes(name) ?? true)) ? [column] : []));
  // Once a run has ended, its scores count missing results as errors.
  const statuses = state.status === "error" && !run.live ? ["error", "missing"] : [state.status];
  const fits = (cell) => cell && (!state.status || statuses.includes(cell.status) || cell.marks.includes(state.status));
  const positions = new Set(cause?.positions);
  const tests = [
    state.suite && ((row) => run.suiteOf(row) === state.suite),
    state.tag && ((row) => row.tags.includes(state.tag)),
    gate && gateFilter(run, gate),
    cause && ((row) => run.suiteOf(row) === cause.suite && positions.has(row.position)),
    (row) => columns.some((column) => fits(row.cells[column])),
    state.disagree && disagrees,
  ].filter(Boolean);
  let rows = run.rows.filter((row) => tests.every((test) => test(row)));
  if (sought) {
    if (!(await readTexts(run, rows, stale))) return null;
    rows = rows.filter(({ texts }) => sought.test(texts.own) || columns.some((column) => sought.test(texts.answers[column])));
  }
  return { rows, columns, gate, cause, sought };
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

const TEXT_BREAK = "\n·\n"; // So that no search matches across two texts.

function textsOf(run, row, { input, results }) {
  const said = (found = []) => found.map(([, , text]) => text);
  // What a passing check expected is the same on every case, and would find them all.
  const checked = (checks) => withChildren(checks).map((check) => [
    check.name, check.actual, check.reason, check.replies, check.status !== "pass" && [check.title, check.expected?.match(VALUES)],
  ]);
  const answered = ({ turns, error, checks, labels }) => [
    turns.map((turn) => [turn.answer, said(turn.said), said(turn.before), said(turn.after), checked(turn.checks)]),
    error, checked(checks), labels?.map(({ note }) => note),
  ];
  const joined = (texts) => texts.flat(Infinity).filter(Boolean).join(TEXT_BREAK);
  return {
    own: joined([row.id, row.name, row.tags, said(input)]),
    answers: run.targets.map(({ name }) => joined(results.filter(({ target }) => target === name).map(answered))),
  };
}
