// The pieces of a result: its transcript, its answer and its checks.

const textBlock = (content) => h("div.text", { dir: "auto" }, content);
const PART_KINDS = ["system", "user", "assistant", "tool", "call", "context", "reasoning", "answer", "error"];

function part([kind, label, content]) {
  const look = PART_KINDS.includes(kind) ? `.is-${kind}` : "";
  const body = textBlock(content || h("span.muted", null, "(empty)"));
  if (kind === "reasoning" || kind === "system") {
    return h(`details.part${look}`, { open: content.length < 400 }, h("summary.label", null, label), body);
  }
  return h(`div.part${look}`, null, h("div.label", null, label), body);
}

/** `marked` stands in for the answer's text. */
function answerParts(result, marked) {
  const onlyCalls = !result.answer && result.after?.some(([kind]) => kind === "call");
  return [
    result.answer != null && !onlyCalls && part(["answer", "answer", result.answer && (marked ?? result.answer)]),
    result.after?.map(part),
    result.error && part(["error", "error", result.error]),
  ];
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

/** Of a target's repeats, the first that shows why its cell has that status. */
function telling(details, target, status) {
  const own = details.results.filter((result) => result.target === target && !result.reask);
  return own.find((result) => result.status === status) ?? own[0];
}

/** The last user message, else the variables. */
function questionOf({ input, results }) {
  const parts = input.length ? input : (results[0]?.transcript ?? []);
  const said = parts.findLast(([kind]) => kind === "user");
  return said ? said[2] : parts.map(([, label, text]) => `${label}: ${text}`).join("\n");
}

function cellBadges(cell) {
  const graded = cell.status === "pass" || cell.status === "fail";
  const share = `${cell.passes}/${cell.repeats} pass`;
  const text = cell.repeats === 1 ? cell.status : graded ? share : `${cell.status}, ${share}`;
  return [badge(cell.status, text), cell.marks.map((mark) => h(`span.mark.${toneOf(mark)}`, null, mark))];
}
