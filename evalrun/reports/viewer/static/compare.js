// The Compare view: two versions, two runs or two targets side by side.

const CASES_AT_ONCE = 20;
const KIND_NAMES = { errored: "no grade" }; // It also holds the cases that a stop left unasked.

const runName = ({ id, label, started }) => [label || id, started && moment(started)].filter(Boolean).join(", ");
const sharesSuite = (run, a, b) => a !== b && run.suites.some(({ targets }) => [a, b].every((column) => targets.includes(run.targets[column].name)));
const partnersOf = (run, a) => [...run.targets.keys()].filter((b) => sharesSuite(run, a, b));

async function compareView(run, state) {
  if (run.live) return { content: empty("Runs can be compared once they have ended.") };
  // What can be side A, by the start of its document's name.
  const offers = [
    ...(run.oldVersion ? [["old", `the old version, ${run.oldVersion}`]] : []),
    ...run.others.map((other) => [`against/${other.id}`, `run ${runName(other)}`]),
    ...run.targets.flatMap(({ name }, a) => (partnersOf(run, a).length ? [[`targets/${a}`, name]] : [])),
  ];
  if (!offers.length && !state.with) {
    return { content: empty(`There is nothing to compare: this run has one target, and no finished run of its suites is ${served ? "before it" : "in this file. To add one: evalrun report --compare REF"}.`) };
  }
  const withPartner = (offer, wanted) => {
    const partners = offer.startsWith("targets/") && partnersOf(run, Number(offer.slice(8)));
    return partners ? `${offer}/${partners.includes(wanted) ? wanted : partners[0]}` : offer;
  };
  const chosen = await comparisonOf(run, state.with ?? withPartner(offers[0][0]));
  const [, columnA, columnB] = chosen.match(/^targets\/(\d+)\/(\d+)$/)?.map(Number) ?? [];
  const offer = columnA == null ? chosen : `targets/${columnA}`;
  const choose = (value) => adjust({ with: value, pair: null, kind: null });
  const toolbar = (more, other) => h("div.toolbar", null,
    h("label", null, h("strong", null, "A "), select("A", offers.some(([value]) => value === offer) ? offers : [[offer, other], ...offers], offer, (value) => choose(withPartner(value, value === `targets/${columnB}` ? columnA : columnB)))),
    h("label", null, h("strong", null, "B "), columnA == null ? "this run"
      : select("B", partnersOf(run, columnA).map((b) => [`${offer}/${b}`, run.targets[b].name]), chosen, choose)),
    more);
  if (columnA != null && !run.holds(chosen)) {
    const refs = [columnA, columnB].map((column) => shellWord(`${run.id}@${run.targets[column].name}`)).join(" ");
    return { content: [toolbar(), empty(`With so many targets, a file compares each with the first only. Use evalrun serve, or: evalrun diff ${refs}${run.commandSuffix}`)] };
  }
  const { a, b, pairs } = await run.document(chosen);
  const other = a.key === run.key ? run : a.key && (await Run.open(a.key));
  const pair = pairs[state.pair] ?? pairs.find(({ kinds }) => kinds.regressed) ?? pairs[0];
  const kinds = [...Object.keys(pair.kinds), "all"];
  const kind = kinds.includes(state.kind) ? state.kind : kinds[0];
  const everyCase = run.rows.filter((row) => run.suiteOf(row) === pair.suite).map((row) => row.id);
  const found = (each) => pair.kinds[each] ?? { count: everyCase.length, ids: everyCase };
  const pairName = ({ suite, targets, kinds: { regressed } }) => `${suite} on ${[...new Set(targets)].join(" → ")}${regressed ? ` (${count(regressed.count)} regressed)` : ""}`;
  const places = chosen === "old" ? [`at ${run.oldVersion}`, "now"] : other === run ? ["", ""] : [a, b].map((side) => `in run ${runName(side)}`);
  return {
    cases: found(kind).ids.filter((id) => run.find(pair.suite, id)).map((id) => opening(pair.suite, id, pair.targets[1])),
    content: [
      toolbar(pairs.length > 1 && select("suite", pairs.map((each, index) => [String(index), pairName(each)]), String(pairs.indexOf(pair)), (value) => adjust({ pair: value, kind: null })), `run ${runName(a)}`),
      h(`div.verdict.${pair.realDrop ? "fail" : "neutral"}`, null,
        lines(pair.findings),
        pair.figures.length > 0 && h("dl.figures", null, pair.figures.map(([name, text]) => h("div", null, h("dt", null, name), h("dd", null, text.replace("->", "→")))))),
      h("nav.tabs", { "aria-label": "Kinds of change" }, kinds.map((each) => h("a", { href: linkWith({ ...CLOSED, kind: each }), "aria-current": each === kind && "true" }, `${KIND_NAMES[each] ?? each} `, h("span.muted", null, count(found(each).count))))),
      h("div.sides.titles", null, places.map((place, side) => h("div", null, h("strong", null, "AB"[side]), ` ${pair.targets[side]} ${place}`))),
      await caseList(found(kind), (id) => sideBySide([other, run], pair, id, kind, chosen === "old")),
    ],
  };
}

/** The name of the document that `with` asks for. An earlier run may go by any REF. */
async function comparisonOf(run, wanted) {
  const ref = wanted.match(/^against\/(.+)$/s)?.[1];
  if (ref) {
    const other = served ? await findRun(ref) : run.others.find(({ id, label }) => label === ref || id.startsWith(ref));
    if (!other) throw new Error(`Run “${ref}” is not part of this report.`);
    return `against/${other.id}`;
  }
  const columns = wanted.match(/^targets\/(\d+)\/(\d+)$/)?.slice(1).map(Number);
  if (wanted === "old" || (columns?.every((column) => run.targets[column]) && sharesSuite(run, ...columns))) return wanted;
  throw new Error("There is no such comparison.");
}

async function caseList({ count: total, ids }, drawCase) {
  const list = h("div.stack");
  const more = h("button", { onclick: () => extend().catch(complain) }, "Show more");
  const rest = h("p.muted");
  async function extend() {
    const shown = list.children.length;
    const cards = await Promise.all(ids.slice(shown, shown + CASES_AT_ONCE).map(drawCase));
    if (list.children.length === shown) list.append(...cards);
    more.hidden = list.children.length >= ids.length;
    put(rest, more.hidden && total > ids.length && `These are the first ${count(ids.length)} of ${count(total)}.`);
  }
  await extend();
  return [list, h("div.more", null, more, rest)];
}

async function sideBySide(runs, { suite, targets, steps: aligned }, id, kind, old) {
  const wanted = { regressed: ["pass", "fail"], fixed: ["fail", "pass"] }[kind] ?? [];
  let steps = Object.hasOwn(aligned, id) && aligned[id];
  const sides = await Promise.all(runs.map(async (run, side) => {
    const headed = (text, rest) => ({ head: () => [h("strong", null, "AB"[side]), text()], ...rest });
    const absent = (text) => headed(() => h("span.muted", null, text));
    const row = run?.find(suite, id);
    const cell = row?.cells[run.column(targets[side])];
    if (!cell) return absent(run ? "Not in this run." : "A baseline keeps no answers.");
    const details = await run.details(row);
    const versions = old && details.versions?.[targets[side]];
    if (old && side === 0 && !versions) return absent("The old version was not asked this.");
    steps ||= versions?.steps;
    const result = versions ? details.results[versions.sides[side]] : telling(details, targets[side], wanted[side] ?? cell.status);
    return headed(() => (old && side === 0 ? badge(result.status) : cellBadges(cell)), { input: details.input, result });
  }));
  return h("article.card", null,
    h("span.title", null, sides[1].input ? caseLink(suite, id, targets[1]) : id),
    brief(sides, null, !steps), steps && stepsBeside(steps, "AB"));
}
