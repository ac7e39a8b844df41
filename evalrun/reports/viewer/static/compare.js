// The Compare view: two runs or two targets side by side.

const CASES_AT_ONCE = 20;

async function compareView(run, state) {
  if (run.live) return empty("Runs can be compared once they have ended.");
  if (!run.offers.length && !state.with) {
    return empty("There is nothing to compare: this run has one target, and no earlier run is here. To add one: evalrun report --compare REF");
  }
  const chosen = state.with ?? run.offers[0][0];
  const offered = run.offers.some(([name]) => name === chosen);
  if (!offered && !/^(against\/[\w~-]+|targets\/\d+\/\d+)$/.test(chosen)) throw new Error("There is no such comparison.");
  const { a, b, pairs } = await run.document(chosen);
  const other = a.key === run.key ? run : a.key && (await Run.open(a.key));
  const pair = pairs[state.pair] ?? pairs.find(({ kinds }) => kinds.regressed) ?? pairs[0];
  const kinds = [...Object.keys(pair.kinds), "all"];
  const kind = kinds.includes(state.kind) ? state.kind : kinds[0];
  const everyCase = run.rows.filter((row) => run.suiteOf(row) === pair.suite).map((row) => row.id);
  const found = (each) => pair.kinds[each] ?? { count: everyCase.length, ids: everyCase };
  const offers = offered ? run.offers : [[chosen, `Against ${a.title}`], ...run.offers];
  const pairName = ({ suite, targets, kinds: { regressed } }) => `${suite} on ${[...new Set(targets)].join(" → ")}${regressed ? ` (${count(regressed.count)} regressed)` : ""}`;
  const titles = [a, b].map((side, index) => (other === run ? pair.targets[index] : `${pair.targets[index]} in ${side.title}`));
  return [
    h("div.toolbar", null,
      select("comparison", offers, chosen, (value) => adjust({ with: value, pair: null, kind: null })),
      pairs.length > 1 && select("suite", pairs.map((each, index) => [String(index), pairName(each)]), String(pairs.indexOf(pair)), (value) => adjust({ pair: value, kind: null }))),
    h(`div.verdict.${pair.realDrop ? "fail" : "neutral"}`, null,
      lines(pair.findings),
      h("dl.figures", null, pair.figures.map(([name, text]) => h("div", null, h("dt", null, name), h("dd", null, text))))),
    h("nav.tabs", { "aria-label": "Kinds of change" }, kinds.map((each) => h("a", { href: linkWith({ kind: each }), "aria-current": each === kind && "true" }, `${each} `, h("span.muted", null, count(found(each).count))))),
    h("div.sides.titles", null, titles.map((title, index) => h("div", null, h("strong", null, "AB"[index]), " ", title))),
    await caseList(found(kind), (id) => sideBySide([other, run], pair, id, kind)),
  ];
}

async function caseList({ count: total, ids }, draw) {
  const list = h("div.stack");
  const more = h("button", { onclick: () => extend().catch(complain) }, "Show more");
  const rest = h("p.muted");
  let shown = 0;
  async function extend() {
    const next = ids.slice(shown, (shown += CASES_AT_ONCE));
    list.append(...(await Promise.all(next.map(draw))));
    more.hidden = shown >= ids.length;
    put(rest, more.hidden && total > ids.length && `These are the first ${count(ids.length)} of ${count(total)}.`);
  }
  await extend();
  return [list, h("div.more", null, more, rest)];
}

async function sideBySide(runs, { suite, targets }, id, kind) {
  const wanted = { regressed: ["pass", "fail"], fixed: ["fail", "pass"] }[kind] ?? [];
  const sides = await Promise.all(runs.map(async (run, index) => {
    const row = run?.find(suite, id);
    const cell = row?.cells[run.column(targets[index])];
    if (!cell) return { absent: run ? "Not in this run." : "A baseline keeps no answers." };
    const details = await run.details(row);
    return { cell, question: questionOf(details), result: telling(details, targets[index], wanted[index] ?? cell.status) };
  }));
  const marked = (texts) => (texts.every((text) => text != null) ? markChanges(...texts) : texts);
  const answers = marked(sides.map((side) => side.result?.answer));
  const asked = [...new Set(sides.map((side) => side.question).filter(Boolean))];
  const questions = asked.length > 1 && marked(asked);
  return h("article.card", null,
    sides[1].cell ? h("a.title", { href: linkWith(opening(suite, id, targets[1])) }, id) : h("strong", null, id),
    asked.length === 1 && part(["user", "input", asked[0]]),
    h("div.sides", null, sides.map(({ absent, cell, result }, index) => h("div.result", null,
      h("div.line", null, h("strong", null, "AB"[index]), cell ? cellBadges(cell) : h("span.muted", null, absent)),
      questions && part(["user", "input", questions[index]]),
      result && [result.steps?.map(part), answerParts(result, answers[index]), checkList(result.checks?.filter(({ status }) => status === "fail" || status === "error"))]))));
}
