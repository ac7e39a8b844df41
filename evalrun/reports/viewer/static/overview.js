// The first view: the verdict, the gates, the cases behind them, the scores.

const MOST_CALM_GATES = 6;

function overviewView(run) {
  const failed = run.verdict.status === "fail";
  const errors = run.errors.length > 0 && section("Errors", h("div.list", null, run.errors.map(errorGroup)));
  return [
    verdictBanner(run),
    run.gates.length > 0 && section("Gates", gateList(run)),
    run.gates.length === 0 && scoreSection(run),
    !failed && errors,
    run.failures.length > 0 && section(
      [run.gates.length ? "Why" : "First failures", h("a", { href: linkTo({ view: "cases", status: "fail" }) }, "All failing cases")],
      h("div.cards", null, run.failures.map(failureCard))),
    failed && errors,
    run.gates.length > 0 && scoreSection(run),
    run.changes.length > 0 && section("Regressions and flaky cases", h("div.list", null, run.changes.map(changeNote))),
    run.breakdowns.map(([title, found]) => section(title, scoreTable(found))),
  ];
}

const scoreSection = (run) => run.scores.rows.length > 0 && section("Scores", scoreTable(run.scores));

function verdictBanner({ verdict, notes, live, done, expected }) {
  return h(`div.verdict.${toneOf(verdict.status)}`, null,
    h("h1", null, h("strong", null, verdict.word), " ", verdict.sentence),
    live && h("progress", { value: done, max: expected || 1, "aria-label": "Results so far" }),
    notes.map((note) => h("p", null, note)));
}

function gateList(run) {
  const calm = run.gates.filter(({ status }) => status === "pass" || status === "skipped");
  const folded = calm.length > MOST_CALM_GATES ? calm : [];
  const shown = run.gates.slice(0, run.gates.length - folded.length);
  const rows = (gates) => gates.map((gate) => gateRow(run, gate));
  return h("div.list", null, rows(shown),
    folded.length > 0 && h("details", null, h("summary", null, `${plural(folded.length, "gate")} held or skipped`), rows(folded)));
}

function gateRow(run, gate) {
  const blamed = blames(run, gate) && run.rows.filter(gateFilter(run, gate)).length;
  return h("div.gate", null,
    h("div", null, badge(gate.status, gate.word)),
    h("div", null,
      h("div.line", null, h("strong", null, gate.subject), h("code", null, gate.name), h("span.muted", null, gate.place)),
      h("p", null, gate.reason)),
    gate.status !== "skipped" && h("a", { href: linkTo({ view: "cases", gate: String(gate.number) }) },
      blamed ? `See ${plural(blamed, "case")}` : "See its cases"));
}

function failureCard({ mark, suite, case: id, title, note, question, result, checks }) {
  return h("article.card", null,
    h("div.line", null, badge(mark),
      h("a.title", { href: linkWith(opening(suite, id, result.target)) }, `${suite} / ${title}`),
      h("span.muted", null, `on ${result.target}`)),
    note && h("p.muted", null, note),
    question && part(["user", "input", question]),
    result.steps?.map(part), answerParts(result),
    checkList(checks));
}

function errorGroup({ title, suite, target, message }) {
  return h("div.gate", null,
    h("div", null, badge("error")),
    h("div", null, h("strong", null, title), textBlock(message)),
    h("a", { href: linkTo({ view: "cases", suite, target, status: "error" }) }, "See errors"));
}

function changeNote({ suite, target, lines: texts, marks }) {
  const links = marks.map((status) => h("a", { href: linkTo({ view: "cases", suite, target, status }) }, `See ${status}`));
  return h("div.note", null, h("div", null, lines(texts)), h("div.line", null, links));
}

function scoreTable({ columns, rows }) {
  const statuses = { passed: "pass", failed: "fail", errors: "error" };
  const linked = !columns.some(({ name }) => name === "check" || name === "member");
  return table(columns, rows.map(({ texts, values }) => columns.map(({ name }, index) => {
    const text = texts[index];
    if (name === "status") return text && badge(text);
    if (name === "pass_rate") return h("strong", null, text);
    if (name === "interval") return h("span.interval", null, text, intervalBar(values.pass_rate, values.interval));
    if (!linked || !statuses[name] || !values[name]) return text;
    const { suite, target, tag } = values;
    return h("a", { href: linkTo({ view: "cases", suite, target, tag, status: statuses[name] }) }, text);
  })));
}

function intervalBar(rate, [low, high]) {
  return h("span.bar", { "aria-hidden": "true" },
    h("span.range", { style: { left: `${low * 100}%`, width: `${(high - low) * 100}%` } }),
    h("span.point", { style: { left: `${rate * 100}%` } }));
}
