// The list of runs, under `evalrun serve`.

function runsView(runs) {
  if (!runs.length) return { content: empty("No runs yet. `evalrun check` makes one, and it will appear here.") };
  const texts = ["run", "outcome", "started", "suites", "targets"].map((title) => ({ title }));
  const numbers = ["passed", "failed", "errors", "pass rate"].map((title) => ({ title, numeric: true }));
  const some = (names) => h("span.some", { title: names.join(", ") }, h("span", null, names[0]), names.length > 1 && ` and ${count(names.length - 1)} more`);
  const found = table([...texts, ...numbers], runs.map((run) => [
    [h("a.title", { href: hashOf({ run: run.id }) }, run.id), run.label && h("div.muted", null, run.label)],
    badge(run.verdict ?? run.status, run.outcome),
    moment(run.started),
    some(run.suites), some(run.targets), count(run.passed), count(run.failed), count(run.errors), run.rate,
  ]));
  found.querySelectorAll("tbody tr").forEach((row, index) => (row.id = `run-${runs[index].id}`));
  return { content: section("Runs", h("div.runs", null, found)) };
}
