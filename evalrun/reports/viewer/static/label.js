// Labelling a served run: one key for each answer. The server tells a verdict only in reply to a label.

const LABEL_BATCH = 50;
const LABEL_KEYS = { p: "label-pass", f: "label-fail", s: "label-skip", u: "label-back" };
let labelling = null;

/** It outlives redraws, so that a live run never changes the answer that is being read. */
async function labelView(run, state) {
  const name = JSON.stringify([run.id, state.check, state.target]);
  if (labelling?.name !== name) {
    const fresh = new Labelling(name, run, state);
    await fresh.fetchMore();
    labelling = fresh;
    fresh.draw();
  }
  labelling.run = run;
  return { content: labelling.element };
}

class Labelling {
  element = h("div.stack.labelling");
  waiting = [];
  passed = []; // Labelled or skipped here, the latest last.
  busy = false;
  trouble = "";

  constructor(name, run, { check = "", target = "" }) {
    Object.assign(this, { name, run, check, target });
    this.by = h("input", { id: "label-by", maxlength: 200, onchange: () => remembered("labeller", this.by.value) });
    this.note = h("input", { id: "label-note", maxlength: 10000, placeholder: "Why? (optional)", "aria-label": "Note" });
    for (const field of [this.by, this.note]) field.addEventListener("keydown", ({ key }) => key === "Enter" && field.blur());
  }

  ask(query, options) {
    return fetchJson(`api/labels/${this.run.id}?${new URLSearchParams(query)}`, options);
  }

  async fetchMore() {
    const skipped = this.passed.filter((one) => !one.label).length;
    const { next, ...found } = await this.ask({ check: this.check, target: this.target, limit: LABEL_BATCH + skipped });
    const seen = new Set(this.passed.map((one) => one.place.answer));
    this.waiting = next.filter((one) => !seen.has(one.place.answer));
    this.by.value ||= remembered("labeller") || found.by;
    ({ check: this.check, checks: this.checks, total: this.total, labelled: this.labelled } = found);
  }

  /** Without a label, the answer is skipped. It moves on only once the label is on disk. */
  async give(label) {
    const [answer] = this.waiting;
    if (this.busy || !answer) return;
    [this.busy, this.trouble] = [true, ""];
    let failure = "The label was not saved";
    try {
      if (label) {
        const note = this.note.value;
        const body = JSON.stringify({ place: answer.place, check: this.check, label, by: this.by.value, note, random: true });
        const kept = await this.ask({}, { method: "POST", headers: { "Content-Type": "application/json" }, body });
        if (!answer.label) this.labelled++;
        Object.assign(answer, kept, { label, note });
        this.run.forgetCases();
      }
      this.passed.push(this.waiting.shift());
      this.note.value = this.waiting[0]?.note ?? "";
      failure = "The next answers could not be read; reload the page";
      if (!this.waiting.length) await this.fetchMore();
    } catch (error) {
      this.trouble = `${failure}: ${error.message}`;
    }
    this.busy = false;
    this.draw();
  }

  back() {
    if (this.busy || !this.passed.length) return;
    this.waiting.unshift(this.passed.pop());
    this.note.value = this.waiting[0].note ?? "";
    this.draw();
  }

  draw() {
    const [answer] = this.waiting;
    const button = (key, text, onclick, usable = answer) => (
      h("button", { id: LABEL_KEYS[key], onclick, "aria-disabled": String(!usable), "aria-keyshortcuts": key }, text, " ", h("kbd", null, key)));
    const targets = this.run.targets.map(({ name }) => [name, name]);
    const ref = this.run.id + (this.target && `@${this.target}`);
    keepingFocus(() => put(this.element,
      h("div.line", null,
        h("label", null, "Check ", select("check", this.checks.map((name) => [name, name]), this.check, (check) => adjust({ check }))),
        targets.length > 1 && select("target", [["", "All targets"], ...targets], this.target, (target) => adjust({ target })),
        h("label", null, "Your name ", this.by),
        h("span.muted", { id: "label-count" }, `${count(this.labelled)} of ${plural(this.total, "answer")} labelled`)),
      h("div.line.keys", null,
        button("p", "Pass", () => this.give("pass")), button("f", "Fail", () => this.give("fail")),
        button("s", "Skip", () => this.give(null)), button("u", "Back", () => this.back(), this.passed.length), this.note,
        this.trouble && h("p.unsaved", { role: "alert" }, this.trouble)),
      answer ? this.answerCard(answer) : !this.trouble && empty(this.labelled < this.total ? "Only skipped answers are left." : "Every answer has a label."),
      h("div", { role: "status" }, this.verdictCard(this.passed.at(-1))),
      h("p.muted", null, "Answers come in random order, so you may stop at any time. Then: ",
        h("code", null, `evalrun calibrate --run ${shellWord(ref)} --check ${shellWord(this.check)}${this.run.commandSuffix}`))));
  }

  answerCard({ shown, label }) {
    return h("article.card", { id: "label-answer" },
      h("div.line", null, h("h2", null, shown.case), label && badge(label, `you said ${label}`)),
      parts([["user", "input", shown.input], ["context", "context", shown.context], ["variable", "expected", shown.expected]].filter(([, , text]) => text)),
      part(["answer", "answer", shown.output]));
  }

  verdictCard(last) {
    if (!last?.label) return null;
    const others = last.labels.filter(({ label }) => label !== last.label);
    return h("article.card", { id: "label-verdict" },
      h("div.line", null, h("h3", null, `Previous answer, saved: ${last.shown.case}`), badge(last.label, `you said ${last.label}`),
        badge(last.verdict, `the judge said ${last.verdict}`), others.map(({ by, label }) => badge(label, `${by} said ${label}`))),
      last.reason && h("div.muted", null, textBlock(last.reason)));
  }
}

addEventListener("keydown", (event) => {
  // A key that is held down must not label answers that nobody has read.
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input")) return;
  const button = byId(LABEL_KEYS[event.key?.toLowerCase()]);
  if (!button) return;
  event.preventDefault();
  button.click();
});
