// One case in full, in a dialog: every target's transcript, checks, repeats and re-asks.

const dialog = byId("case");
let shownCase = null;

/** `rows` are those that Previous and Next go through. */
async function showCase(run, state, rows) {
  const row = state.case && run?.find(state.in, state.case);
  if (!row) {
    shownCase = null;
    dialog.close();
    put(dialog);
    if (state.case && run) throw new Error(`This run has no case “${state.case}” in suite “${state.in}”.`);
    return;
  }
  // As a live run goes on, what is being read stays still unless the case itself has changed.
  const name = JSON.stringify([run.key, row.suite, row.id, state.on, row.cells]);
  if (name === shownCase) return;
  shownCase = name;
  const details = await run.details(row);
  if (name !== shownCase) return;
  const step = (id, text, by) => {
    const next = rows[rows.indexOf(row) + by];
    const onclick = () => next && adjust(opening(run.suiteOf(next), next.id, state.on));
    return h("button", { id, onclick, "aria-disabled": String(!next) }, text);
  };
  const cards = run.targets.map(({ name: target }, column) => row.cells[column] && targetCard(target, row.cells[column], details, target === state.on));
  const ownInputs = details.results.length > 0 && details.results.every((result) => result.transcript);
  keepingFocus(() => put(dialog,
    h("header", null,
      h("h2", { id: "case-title" }, `${run.suiteOf(row)} / ${row.id}`, h("span.muted", null, [row.name !== row.id && row.name, ...row.tags.map((tag) => `#${tag}`)].filter(Boolean).join(" · "))),
      h("div.line", null, step("previous", "Previous", -1), step("next", "Next", 1),
        h("button", { id: "close", onclick: () => dialog.close() }, "Close"))),
    h("div.sheet", { id: "sheet", tabindex: 0, autofocus: true },
      !ownInputs && details.input.map(part), h("div.cards", null, cards))));
  if (!dialog.open) dialog.showModal();
  dialog.querySelector(".chosen:not(:first-child)")?.scrollIntoView({ block: "nearest" });
}

function targetCard(target, cell, details, chosen) {
  const own = details.results.filter((result) => result.target === target);
  const old = own.filter((result) => result.old).reverse();
  const results = [...own.filter((result) => !result.old), ...old];
  const body = h("div.result");
  const firstReask = results.findIndex((result) => result.reask);
  const buttons = results.map((result, index) => h("button", { onclick: () => choose(result) },
    badge(result.status, result.old ? `old ${old.indexOf(result) + 1}`
      : result.reask ? `re-ask ${index - firstReask + 1}` : `ask ${result.repeat + 1}`)));
  function choose(result) {
    buttons.forEach((button, index) => button.setAttribute("aria-pressed", results[index] === result));
    put(body, result ? [
      result.reask && h("p.muted", null, `${result.old ? "The old version's answer" : "A re-ask"} is evidence for a gate. It enters no score.`),
      result.transcript?.map(part), result.before?.map(part), answerParts(result), checkList(result.checks),
      result.facts && h("p.muted", null, result.facts),
    ] : h("p.muted", null, "No result."));
  }
  choose(telling(details, target, cell.status));
  return h(`article.card${chosen ? ".chosen" : ""}`, null,
    h("div.line", null, h("h3", null, target), cellBadges(cell)),
    results.length > 1 && h("div.asks", { role: "group", "aria-label": "Repeats and re-asks" }, buttons),
    body);
}

dialog.addEventListener("close", () => !dialog.open && shownCase && adjust(CLOSED));
dialog.addEventListener("click", (event) => event.target === dialog && dialog.close());
dialog.addEventListener("keydown", (event) => {
  const button = { j: "next", k: "previous" }[event.key];
  if (button && !event.ctrlKey && !event.metaKey && !event.altKey) byId(button).click();
});
