// One case in full, in a dialog: every target's turns, checks, repeats and re-asks.

const dialog = byId("case");
let shownCase = null;
let neighbours = {}; // Where Previous and Next lead.

/** `listed` are the cases of the view behind it, which Previous and Next go through. */
async function showCase(run, state, listed) {
  const row = state.case && run?.find(state.in, state.case);
  if (!row) {
    hideCase();
    if (state.case && run) throw new Error(`This run has no case “${state.case}”${state.in ? ` in suite “${state.in}”` : ""}.`);
    return;
  }
  const isThis = (each) => each.case === row.id && each.in === run.suiteOf(row);
  const cases = listed.some(isThis) ? listed : run.rows.map((each) => opening(run.suiteOf(each), each.id));
  const at = Math.max(cases.findIndex(isThis), cases.findIndex((each) => isThis(each) && each.on === state.on));
  neighbours = { previous: cases[at - 1], next: cases[at + 1] };
  // As a live run goes on, what is being read stays still unless the case itself has changed.
  const name = JSON.stringify([run.key, row.suite, row.id, state.on, row.cells]);
  if (name === shownCase) return;
  const details = await run.details(row).catch((error) => {
    hideCase();
    throw error;
  });
  if (hashOf(state) !== hashOf(address())) return;
  shownCase = name;
  const step = (id, text) => h("button", { id, onclick: () => stepTo(id), "aria-disabled": String(!neighbours[id]) }, text);
  const gate = gateOf(run, state);
  const cards = run.targets.map(({ name: target }, column) => (
    row.cells[column] && targetCard(target, row.cells[column], details, target === state.on, target === gate?.target ? gate : null)));
  // Where every result has its own transcript, that holds the case's messages.
  const ownInputs = details.results.length > 0 && details.results.every(({ turns }) => turns[0].said);
  const input = details.input.filter(([kind]) => !ownInputs || kind === "goal" || kind === "variable");
  const asked = input.findLastIndex(([kind]) => kind === "user");
  const pinned = asked < 0 ? input : input.splice(asked, 1);
  const turns = details.results[0]?.turns;
  const sought = soughtBy(state.q);
  keepingFocus(() => put(dialog,
    h("header", null,
      h("h2", { id: "case-title" }, `${run.suiteOf(row)} / ${row.id}`, h("span.muted", null, notesOn(row).join(" · "))),
      h("div.line", null, h("span.muted", null, `${count(at + 1)} of ${count(cases.length)}`), step("previous", "Previous"), step("next", "Next"),
        h("button", { id: "close", onclick: closeCase }, "Close"))),
    markHits(h("div.question", { tabindex: -1 }, pinned.length > 0 ? parts(pinned) : part(["user", turns?.length > 1 ? "first message" : "input", questionOf(details.input, turns?.[0])])), sought),
    markHits(h("div.sheet", { id: "sheet", tabindex: 0, autofocus: true }, asked >= 0 && parts(input), h("div.cards", null, cards)), sought)));
  if (!dialog.open) dialog.showModal();
  dialog.querySelector(".chosen:not(:first-child)")?.scrollIntoView({ block: "nearest" });
  const hit = dialog.querySelector(".chosen mark") ?? dialog.querySelector("mark");
  hit?.closest("details")?.setAttribute("open", "");
  hit?.scrollIntoView({ block: "nearest" });
}

const notesOn = (row) => [row.name !== row.id && row.name, ...row.tags.map((tag) => `#${tag}`)].filter(Boolean);

function targetCard(target, cell, details, chosen, gate) {
  const own = details.results.filter((result) => result.target === target);
  const [reasks, old] = [own.filter((result) => result.reask && !result.old), own.filter((result) => result.old).reverse()];
  const versions = details.versions?.[target];
  const ask = (result, text, note) => ({ result, label: badge(result.status, text), draw: () => [note && h("p.muted", null, `${note} is evidence for a gate. It enters no score.`), wholeResult(result)] });
  const choices = [
    versions && { label: badge("", "before and now"), draw: () => beforeAndNow(own[0].turns.length > 1 && details.input, versions.sides.map((index) => details.results[index]), versions.steps, gate?.check) },
    own.filter((result) => !result.reask && !result.old).map((result) => ask(result, `ask ${result.repeat + 1}`)),
    reasks.map((result, index) => ask(result, `re-ask ${index + 1}`, "A re-ask")),
    old.map((result, index) => ask(result, `old ${index + 1}`, "The old version's answer")),
  ].flat().filter(Boolean);
  const body = h("div.result");
  const buttons = choices.map((choice) => h("button", { onclick: () => choose(choice) }, choice.label));
  function choose(choice) {
    buttons.forEach((button, index) => button.setAttribute("aria-pressed", choices[index] === choice));
    put(body, choice?.draw() ?? h("p.muted", null, cell.status === "not asked" ? "The verdict was settled before this case came up." : "No result."));
  }
  const differs = new Set(versions?.sides.map((index) => details.results[index].status)).size > 1;
  const first = telling(details, target, cell.status, gate?.check);
  choose(differs ? choices[0] : first && choices.find(({ result }) => result === first));
  return h(`article.card${chosen ? ".chosen" : ""}${versions ? ".wide" : ""}`, null,
    h("div.line", null, h("h3", null, target), cellBadges(cell, gate)),
    choices.length > 1 && h("div.asks", { role: "group", "aria-label": "Repeats and re-asks" }, buttons),
    body);
}

function stepTo(side) {
  const next = neighbours[side];
  if (next) adjust({ ...next, on: next.on ?? address().on });
}

function hideCase() {
  shownCase = null;
  dialog.close();
  put(dialog);
}

/** If opening it added a step to the history, that step is taken back. */
function closeCase() {
  if (!shownCase) return;
  hideCase();
  if (!history.state?.overView) return adjust(CLOSED);
  drawing = new Promise((resolve) => addEventListener("hashchange", () => resolve(drawing), { once: true }));
  history.back();
}

let pressedOutside = false; // A selection that is dragged out of the dialog also ends in a click outside it.
dialog.addEventListener("pointerdown", (event) => (pressedOutside = event.target === dialog));
dialog.addEventListener("click", (event) => pressedOutside && event.target === dialog && closeCase());
dialog.addEventListener("cancel", closeCase);
dialog.addEventListener("close", () => dialog.open || closeCase()); // A browser may skip "cancel".
