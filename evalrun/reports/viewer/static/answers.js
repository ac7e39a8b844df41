// The pieces of a result: its turns, its steps and its checks.

const PART_KINDS = ["system", "user", "goal", "assistant", "tool", "call", "context", "reasoning", "answer", "error", "fact"];

function part([kind, label, content], changes) {
  const look = PART_KINDS.includes(kind) ? `.is-${kind}` : "";
  const body = content ? textBlock(content, changes) : h("div.text.muted", null, "(empty)");
  if (kind === "reasoning" || kind === "system") {
    return h(`details.part${look}`, { open: content.length < 400 }, h("summary.label", null, label), body);
  }
  return h(`div.part${look}`, null, h("div.label", null, label), body);
}

const parts = (found = []) => found.map((each) => part(each));
const isTool = ([kind]) => kind === "call" || kind === "tool";
const errorPart = ({ error }) => error && part(["error", "error", error]);
const turnName = ({ turns }, turn) => turns.length > 1 && `turn ${turns.indexOf(turn) + 1}`;

function answerParts({ answer, after = [] }, changes) {
  const onlyCalls = !answer && after.some(isTool);
  return [answer != null && !onlyCalls && part(["answer", "answer", answer], changes), parts(after)];
}

function checkList(checks = []) {
  return checks.length > 0 && h("ul.checks", null, checks.map((check) => {
    const fields = [
      ["expected", check.expected],
      ["actual", check.actual === "" ? "(empty)" : check.actual],
      ["reason", check.reason],
      ...(check.replies ?? []).map((reply) => ["reply", reply]),
    ].filter(([, text]) => text);
    return h("li", null,
      h("div.line", null, badge(check.status), h("strong", null, check.title), h("span.muted", null, check.notes)),
      fields.length > 0 && h("dl", null, fields.map(([name, text]) => [h("dt", null, name), h("dd", null, textBlock(text))])),
      checkList(check.children));
  }));
}

const withChildren = (checks = []) => checks.flatMap((check) => [check, ...withChildren(check.children)]);

/** The turns at fault, each with its checks. With a `name`, those are the failed checks of that name. */
function faultsOf(result, name) {
  const faults = result.turns.map((turn) => {
    const own = [...(turn.checks ?? []), ...((turn === result.turns.at(-1) && result.checks) || [])];
    return { turn, checks: name ? withChildren(own).filter((check) => check.name === name && check.status === "fail") : own.filter((check) => check.behind) };
  }).filter(({ checks }) => checks.length > 0);
  return faults.length === 0 && name ? faultsOf(result) : faults;
}

/** Of a target's repeats, the first that shows why its cell has that status, or fails the check of that `name`. */
function telling(details, target, status, name) {
  const own = details.results.filter((result) => result.target === target && !result.reask);
  const fails = (result) => faultsOf(result, name).some(({ checks }) => checks[0].name === name);
  return (name && own.find(fails)) || (own.find((result) => result.status === status) ?? own[0]);
}

/** What a turn replied to: the last user message, else the case's variables. */
function questionOf(input, turn) {
  const found = turn?.said?.length ? turn.said : input;
  const said = found.findLast(([kind]) => kind === "user");
  return said ? said[2] : found.map(([, label, text]) => `${label}: ${text}`).join("\n");
}

/** A result in full, each check under the answer that it graded. */
function wholeResult(result) {
  const turns = result.turns.map((turn) => [
    turnName(result, turn) && h("h4.turn", null, turnName(result, turn)),
    parts(turn.said), parts(turn.before), answerParts(turn), checkList(turn.checks),
  ]);
  return [
    turns, errorPart(result),
    result.checks && result.turns.length > 1 && h("h4.turn", null, "the whole conversation"),
    checkList(result.checks),
    result.labels && h("ul.checks", null, result.labels.map(({ check, by, label, note }) => (
      h("li.line", null, badge(label, `${by} says ${label}`), h("strong", null, check), h("span.muted", null, note))))),
    result.steps && h("details", null, h("summary", null, plural(result.steps.length, "step")),
      h("ol.steps", null, result.steps.map((step) => h("li", null, stepLine(step))))),
    result.facts && h("p.muted", null, result.facts),
  ];
}

function stepLine([kind, figures, text], changes) {
  return h(kind === "error" ? "div.step.is-error" : "div.step", null, textBlock(text, changes), figures && h("span.muted", null, figures));
}

/** Two sides' steps, row by row, with the first difference marked. */
function stepsBeside({ rows, first, title }, names) {
  return h("details.beside", { open: first != null }, h("summary", null, title),
    h("ol.steps", null, rows.map(([a, b, differs], index) => {
      const changes = a && b && (differs || index === first) ? changesOf(a[2], b[2]) : [];
      return h(`li${index === first ? ".first" : ""}`, null, h("div.sides", null, [a, b].map((step, side) => (
        h("div", { "data-side": names[side] }, step ? stepLine(step, changes[side]) : h("span.muted", null, "no such step"))))));
    })));
}

/**
 * One result, or two side by side with their differences marked, at each turn that is at fault.
 * A side is {head, input, result}; one without a result has only its head.
 */
function brief(sides, name, withCalls) {
  const faults = sides.map(({ result }) => (result ? faultsOf(result, name) : []));
  const numbers = new Set(faults.flatMap((own, side) => own.map(({ turn }) => sides[side].result.turns.indexOf(turn))));
  const both = (texts) => (texts.length === 2 && texts.every((text) => text != null) ? changesOf(...texts) : []);
  return (numbers.size ? [...numbers].sort((a, b) => a - b) : [-1]).map((number, order) => {
    const turns = sides.map(({ result }) => result?.turns.at(number));
    const questions = sides.map(({ input }, side) => (input && (turns[side] || !sides[side].result) ? questionOf(input, turns[side]) : null));
    const asked = [...new Set(questions.filter(Boolean))];
    const label = sides.map(({ result }, side) => turns[side] && turnName(result, turns[side])).find(Boolean) ?? "input";
    const [reworded, changed] = [both(questions), both(turns.map((turn) => turn?.answer))];
    return [
      asked.length === 1 && part(["user", label, asked[0]]),
      h(sides.length > 1 ? "div.sides" : "div", null, sides.map(({ head, result }, side) => h("div.result", null,
        head && h("div.line", null, head()),
        asked.length > 1 && part(["user", label, questions[side]], reworded[side]),
        turns[side] && [
          withCalls && parts([...(turns[side].said ?? []), ...(turns[side].before ?? [])].filter(isTool)),
          answerParts(turns[side], changed[side]),
          checkList(faults[side].find(({ turn }) => turn === turns[side])?.checks),
        ],
        result && order === 0 && errorPart(result)))),
    ];
  });
}

/** The old version's answer beside this one's. */
function beforeAndNow(input, results, steps, name) {
  const names = ["before", "now"];
  const sides = results.map((result, side) => ({ input, result, head: () => [h("strong", null, names[side]), badge(result.status)] }));
  return [brief(sides, name, !steps), steps && stepsBeside(steps, names)];
}

/** Under a `gate` that holds something else against the case than its status, that comes first. */
function cellBadges(cell, gate) {
  const graded = cell.status === "pass" || cell.status === "fail";
  const share = `${cell.passes}/${cell.repeats} pass`;
  const text = cell.repeats === 1 ? cell.status : graded ? share : `${cell.status}, ${share}`;
  const why = cell.gates[gate?.number];
  return [why ? badge(gate.status, why) : badge(cell.status, text), cell.marks.map((mark) => h(`span.mark.${toneOf(mark)}`, null, mark))];
}
