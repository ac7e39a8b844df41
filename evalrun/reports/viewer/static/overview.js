// The first view: the verdict, the gates, the cases behind them, the scores.

const MOST_GATES = { bad: 4, calm: 6 };
const MOST_ERRORS = 5;

const caseLink = (suite, id, target, text = id) => h("a", { href: linkWith(opening(suite, id, target)) }, text);

function overviewView(run) {
  const failed = run.verdict.status === "fail";
  // Under a red verdict, nothing comes between it and its reasons.
  const [notes, later] = failed ? [run.notes.slice(0, 1), run.notes.slice(1)] : [run.notes, []];
  const errors = run.errors.length > 0 && section("Errors", h("div.list", null,
    firstFew(run.errors.map(errorGroup), MOST_ERRORS, (rest) => plural(rest, "other cause")),
    run.otherErrors && h("p.note", null, `And ${run.otherErrors}.`, h("a", { href: linkTo({ view: "cases", status: "error" }) }, "See all errors"))));
  const scores = [
    run.scores.rows.length > 0 && section("Scores", scoreTable(run.scores)),
    run.sweeps.map(({ title, lines: texts, table: found }) => section(title, h("div.stack", null, scoreTable(found), h("div.list", null, h("div.note", null, h("div", null, lines(texts))))))),
  ];
  const against = run.oldVersion && h("a", { href: linkTo({ view: "compare", with: "old" }) }, "Side by side");
  return {
    cases: run.failures.map((each) => opening(each.suite, each.case, each.result.target)),
    content: [
      verdictBanner(run, notes),
      run.gates.length > 0 ? section("Gates", gateList(run)) : scores,
      !failed && errors,
      run.failures.length > 0 && section(
        [run.gates.length ? "Why" : "First failures", h("a", { href: linkTo({ view: "cases", status: "fail" }) }, "All failing cases")],
        h("div.cards", null, run.failures.map(failureCard))),
      failed && errors,
      later.length > 0 && section("About this run", h("div.list", null, later.map((note) => h("p.note", null, note)))),
      run.gates.length > 0 && scores,
      run.changes.length > 0 && section([run.oldVersion ? `Against ${run.oldVersion}` : "Regressions and flaky cases", against], h("div.list", null, run.changes.map(changeNote))),
      !run.live && run.failed > 1 && commonCauses(run),
      run.breakdowns.map(([title, found]) => section(title, scoreTable(found))),
    ],
  };
}

function firstFew(rows, most, summary) {
  const rest = rows.slice(most);
  return [rows.slice(0, most), rest.length > 0 && h("details", null, h("summary", null, summary(rest.length)), rest)];
}

function verdictBanner({ verdict, live, done, expected }, notes) {
  return h(`div.verdict.${toneOf(verdict.status)}`, null,
    h("h1", null, h("strong", null, verdict.word), " ", verdict.sentence),
    live && h("progress", { value: done < expected && done, max: expected || 1, "aria-label": "Results so far" }),
    notes.map((note) => h("p", null, note)));
}

function gateList(run) {
  const isCalm = ({ status }) => status === "pass" || status === "skipped";
  const [bad, calm] = [false, true].map((wanted) => run.gates.filter((gate) => isCalm(gate) === wanted).map((gate) => gateRow(run, gate)));
  return h("div.list", null,
    firstFew(bad, MOST_GATES.bad, (rest) => `${plural(rest, "more gate")} failed or undecided`),
    firstFew(calm, bad.length || calm.length > MOST_GATES.calm ? 0 : calm.length, (rest) => `${plural(rest, "gate")} held or skipped`));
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

function failureCard({ mark, suite, case: id, title, note, check, input, result, before, steps }) {
  return h(before ? "article.card.wide" : "article.card", null,
    h("div.line", null, badge(mark),
      h("span.title", null, caseLink(suite, id, result.target, `${suite} / ${title}`)),
      h("span.muted", null, `on ${result.target}`)),
    note && h("p.muted", null, note),
    before ? beforeAndNow(input, [before, result], steps, check) : brief([{ input, result }], check, true));
}

const causeLink = ({ key, positions }, text = `See ${plural(positions.length, "case")}`) => h("a", { href: linkTo({ view: "cases", cause: key }) }, text);

function errorGroup(group) {
  return h("div.gate", null,
    h("div", null, badge("error")),
    h("div", null, h("strong", null, group.title), textBlock(group.example)),
    causeLink(group));
}

/** It takes a while to find, so it is filled in after the rest is on show. */
function commonCauses(run) {
  const body = h("div.stack", null, h("p.muted", null, "Looking…"));
  run.explanation().then((found) => put(body, found?.map(explanation) ?? h("p.muted", null,
    "This run is too large to look through here: ", h("code", null, `evalrun explain ${run.id}${run.commandSuffix}`)))).catch((error) => {
    drawn.place = null; // So that the next try draws it again.
    complain(error);
  });
  return section("What the failures have in common", body);
}

function explanation({ suite, target, title, causes, causeTable, patterns, patternTable, notes }, index) {
  const linked = ({ columns, rows }, link) => rows.length > 0 && table(columns, rows.map(({ texts }, row) => texts.map((text, column) => link(row, columns[column].name, text) || text)));
  return h("details.card.causes", { open: index < 2 }, h("summary", null, title), h("div.stack", null,
    linked(causeTable, (row, name, text) => causes[row] && name === "results" && causeLink(causes[row], text)),
    linked(patternTable, (row, name, text) => {
      const { kind, value, examples } = patterns[row];
      if (name === "such as") return h("span.line", null, examples.slice(0, 2).map((id) => caseLink(suite, id, target)));
      return name === "failed" && kind === "tag" && h("a", { href: linkTo({ view: "cases", suite, target, tag: value, status: "fail" }) }, text);
    }),
    notes.length > 0 && h("p.muted.notes", null, notes.join("\n"))));
}

function changeNote({ suite, target, lines: texts, marks }) {
  const links = marks.map((status) => h("a", { href: linkTo({ view: "cases", suite, target, status }) }, `See ${status}`));
  return h("div.note", null, h("div", null, lines(texts)), h("div.line", null, links));
}

function scoreTable({ columns, rows }) {
  const statuses = { passed: "pass", failed: "fail", errors: "error" };
  const linked = !columns.some(({ name }) => name === "check" || name === "member");
  const given = columns.filter(({ name }) => name.startsWith("given_"));
  return table(columns, rows.map(({ texts, values }) => columns.map(({ name }, index) => {
    const text = texts[index];
    if (name === "status") return text && badge(text);
    if (name === "pass_rate") return h("strong", null, text);
    if (name === "interval" && values.interval) return h("span.interval", null, text, intervalBar(values.pass_rate, values.interval));
    if (given.includes(columns[index])) return shaded(text, values[name] / given.reduce((sum, each) => sum + values[each.name], 0));
    if (!linked || !statuses[name] || !values[name]) return text;
    const { suite, target, tag } = values;
    return h("a", { href: linkTo({ view: "cases", suite, target, tag, status: statuses[name] }) }, text);
  })));
}

/** A count, the darker the greater its share of its row. */
function shaded(text, share) {
  return h(share ? "span.share" : "span.share.muted", { style: { background: `color-mix(in srgb, var(--link) ${share ? 8 + share * 32 : 0}%, transparent)` } }, text);
}

function intervalBar(rate, [low, high]) {
  return h("span.bar", { "aria-hidden": "true" },
    h("span.range", { style: { left: `${low * 100}%`, width: `${(high - low) * 100}%` } }),
    h("span.point", { style: { left: `${rate * 100}%` } }));
}
