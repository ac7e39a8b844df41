"""What a report says in sentences. They hold users' text, so each format makes them literal."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice

from msgspec.structs import replace

from evalrun.analysis.records import BaselineChanges, Gate, Report, Score
from evalrun.core.calls import total_usage
from evalrun.core.results import Run
from evalrun.core.text import plural, some
from evalrun.reports import formats
from evalrun.reports.cases import subject
from evalrun.reports.findings import worst

GATE_WORDS = {"pass": "held", "fail": "failed", "undecided": "undecided", "skipped": "skipped"}
_MOST_REASONS = 5
_TWINS = ("max_regressions", "max_drop")  # The two defaults of a case that has another side.
_NO_MODEL_API = ("python", "javascript", "exec", "http", "recorded", "echo")


def verdict(report: Report) -> tuple[str, str]:
    """A word, and the sentence that follows it."""
    if not report.gates:
        return _without_gates(report)
    counts = Counter(gate.status for gate in report.gates)
    applied = len(report.gates) - counts["skipped"]
    undecided = f", {counts['undecided']:,} undecided" if counts["undecided"] else ""
    skipped = f" ({counts['skipped']:,} skipped)" if counts["skipped"] else ""
    if not applied:
        return "PASSED", f"no gate applies{skipped}."
    count = counts[report.verdict]
    which = f"{count:,} of {applied:,} gates"
    if count == applied > 1 and report.verdict == "undecided":
        return "UNDECIDED", f"{'neither' if count == 2 else 'no'} gate could be decided{skipped}."
    if count == applied:
        which = {1: "the gate", 2: "both gates"}.get(count, f"all {count:,} gates")
    word, ending = {
        "pass": ("PASSED", "held"),
        "fail": ("FAILED", f"failed{undecided}"),
        "undecided": ("UNDECIDED", "could not be decided"),
    }[report.verdict]
    return word, f"{which} {ending}{skipped}{_left_aside(report)}."


def _left_aside(report: Report) -> str:
    """What a verdict does not speak for. It is often the only line that is read."""
    tolerated = report.scores if report.verdict == "pass" else ()
    changes = report.changes if report.verdict == "pass" else ()
    counts = (
        (sum(score.errors - score.missing for score in tolerated), "tolerated error"),
        (sum(score.missing for score in tolerated), "missing result"),
        (sum(found.suspected.count for found in changes), "unproven regression"),
        (sum(found.removed.count for found in changes if report.against), "removed case"),
        (sum(score.known_failures.count for score in report.scores), "known failure"),
        (sum(len(suite.skipped_cases) for suite in report.run.suites), "skipped case"),
    )
    parts = [plural(count, noun) for count, noun in counts if count]
    return f", with {' and '.join(parts)}" if parts else ""


def bad_gates(report: Report) -> list[Gate]:
    """The failed gates, then the undecided. Two defaults that tell one story are shown as one."""
    bad = [g for status in ("fail", "undecided") for g in report.gates if g.status == status]
    defaults = {(g.suite, g.target, g.status, g.rule) for g in bad if g.default}
    shown = []
    for gate in bad:
        twins = {(gate.suite, gate.target, gate.status, rule) for rule in _TWINS}
        if not (gate.default and gate.rule in _TWINS and twins <= defaults):
            shown.append(gate)
        elif gate.rule == "max_regressions":
            shown.append(replace(gate, rule=" and ".join(_TWINS)))
    return shown


def gate_name(gate: Gate) -> str:
    selectors = [f"tag {' or '.join(gate.tags)}"] if gate.tags else []
    selectors += [f"check {gate.check}"] if gate.check else []
    selectors += [f"class {gate.label}"] if gate.label else []
    selectors += [f"k {gate.k}"] if gate.k else []
    selectors += ["default"] if gate.default else []
    return gate.rule + (f" ({', '.join(selectors)})" if selectors else "")


def gate_reason(gate: Gate) -> str:
    """To follow a label that has given the status already."""
    return gate.reason.removeprefix("Skipped: ")


def repeats(score: Score) -> Iterator[str]:
    """A first line, then indented ones; nothing without repeats."""
    if score.repeats < 2:
        return
    k = score.repeats
    yield (
        f"{subject(score.suite, score.target)}, {plural(score.cases, 'case')} asked {k} times: "
        f"pass@{k} {formats.rate(score.pass_at_k)}, pass^{k} {formats.rate(score.pass_all_k)}"
    )
    if fewer := [each for each in score.by_k[:-1] if each.k in (2, 3, 4, 5, 8, 10, 16, 32, 64)]:
        yield "  with fewer asks: " + "; ".join(
            f"pass@{each.k} {formats.rate(each.pass_at_k)}, "
            f"pass^{each.k} {formats.rate(each.pass_all_k)}"
            for each in fewer
        )
    for label, cases in (("flaky", score.flaky), ("never passed", score.failing)):
        if cases.count:
            yield f"  {cases.count:,} {label}: {some(cases.ids, cases.count)}"


def changes(report: Report, found: BaselineChanges) -> Iterator[str]:
    """A first line, then indented ones."""
    facts = [f"{plural(found.paired, 'case')} paired"]
    if found.delta:
        facts.append(f"pass rate {formats.points(found.delta)} points")
    gates = report.gates_of(found.suite, found.target)
    in_doubt = any(g.status == "undecided" and g.rule in _TWINS for g in gates)
    if found.paired and not (
        in_doubt or found.confirmed.count or found.unsettled.count or found.regraded.count
    ):
        facts.append("no confirmed regression")
    if found.reasks:
        facts.append(plural(found.reasks, "extra ask"))
    baseline = "the baseline" + (f"'s {found.baseline_target}" if found.baseline_target else "")
    baseline = report.baseline if report.against else baseline
    yield f"{subject(found.suite, found.target)} against {baseline}: {', '.join(facts)}"
    for cases, label in (
        (found.confirmed, "regressed, confirmed"),
        (found.unsettled, "failed, but could not be asked again"),
        (found.regraded, "with changed checks or judge (run `evalrun baseline update`)"),
        (found.rerouted, "failed while a member of the combo was down"),
        (found.suspected, "did worse, but not beyond chance"),
        (found.flaky, "flaky"),
        (found.fixed, "fixed"),
        (found.added, "added"),
        (found.removed, "removed"),
        (found.changed, "with a changed input"),
    ):
        if cases.count:
            yield f"  {cases.count:,} {label}: {some(cases.ids, cases.count)}"
    if found.confirmed.count and any(g.status == "fail" and g.rule in _TWINS for g in gates):
        mark, accept = "give the case `known_failure: REASON`", "run `evalrun baseline accept CASE`"
        yield f"  To accept a regression that is meant, {mark if report.against else accept}."
    if found.could_miss and worst(gates) == "pass":
        if found.could_miss < 0.5:
            drop = f"{found.could_miss * 100:.2g}"
            yield f"  A fall of under {drop} points, spread over the cases, could have been missed."
        else:
            yield "  With so few cases, only one that nearly stops passing would be seen."


def circumstances(report: Report, command_suffix: str = "") -> Iterator[str]:
    """What this run left out, and why."""
    run = report.run
    skipped: dict[str, list[str]] = {}
    for suite in run.suites:
        if suite.skipped:
            skipped.setdefault(suite.skipped, []).append(suite.name)
    for reason, names in skipped.items():
        yield f"Skipped {some(names, len(names))}: {sentence(reason)}"
    yield from _marked(report)
    ran = [suite for suite in run.suites if not suite.skipped]
    selected, total = sum(suite.cases for suite in ran), sum(suite.total for suite in ran)
    if selected < total and run.origin != "baseline update":  # That picks its own cases.
        yield f"Filters selected {selected:,} of {plural(total, 'case')}."
    missing = sum(score.missing for score in report.scores)
    asked = sum(score.total for score in report.scores) - missing
    done = f"{asked:,} of {plural(run.expected, 'result')}"
    if run.status in ("queued", "running"):
        yield f"Still {run.status}: {so_far(report)}"
        return
    if run.shard:
        yield f"Shard {run.shard[0]} of {run.shard[1]}: {done}. Merge the shards for a verdict."
    if run.stopped or run.status != "completed":
        yield f"Stopped after {done}: {sentence(run.stopped or f'the run was {run.status}')}"
    if saved := sum(score.not_asked for score in report.scores):
        yield f"The scores are of a random sample, which saved {plural(saved, 'case')}."
    if missing:
        yield f"The errors include {plural(missing, 'missing result')}."
    # Gates miss the other shards' results too, and resuming this one would not bring them.
    elsewhere = missing if run.shard and report.gates else 0
    errors = sum(score.errors for score in report.scores) - elsewhere
    lasting = sum(score.lasting_errors for score in report.scores)
    if lasting and report.verdict == "undecided":
        which = "this error" if errors == 1 else f"{lasting:,} of the {errors:,} errors"
        which = "these errors" if lasting == errors > 1 else which
        yield f"Asking again would not mend {which}: remove the cause, then make a new run."
    gated = run.gated or report.gates
    if errors > lasting and report.verdict == "undecided" and not run.origin:
        command = resume_command("check" if gated else "run", run.id, command_suffix)
        yield f"To ask again for only what is missing or errored: {command}"
    elif was_cut_off(report) and not run.origin:
        yield f"To go on, and apply the gates: {resume_command('check', run.id, command_suffix)}"
    elif not (errors or missing) and any(gate.lacks_asks for gate in report.gates):
        how = f"--resume {run.id}" if run.stopped and not run.origin else f"--run {run.id}"
        yield f"To make the extra asks that are lacking: evalrun check {how}{command_suffix}"


def was_cut_off(report: Report) -> bool:
    """Whether `check` was stopped before it could apply its gates."""
    return report.run.gated and not report.gates and not report.run.is_finished


def so_far(report: Report) -> str:
    """How far a live run has come."""
    expected = report.run.expected
    done = sum(score.total - score.missing for score in report.scores)
    if done < expected or not expected:
        return f"{done:,} of {plural(expected, 'result')} so far."
    return f"every case has been asked ({plural(done, 'result')}), and some are being asked again."


def _marked(report: Report) -> Iterator[str]:
    """The cases that say `skip` or `known_failure`, and the variants of `inject`."""
    for suite in report.run.suites:
        by_reason: dict[str, list[str]] = {}
        for case, reason in suite.skipped_cases.items():
            by_reason.setdefault(reason, []).append(case)
        for reason, ids in islice(by_reason.items(), _MOST_REASONS):
            yield f"Skipped in {suite.name}: {some(ids, len(ids), 5)} ({reason})"
        if rest := sum(map(len, islice(by_reason.values(), _MOST_REASONS, None))):
            yield f"Skipped in {suite.name}: {rest:,} more, for other reasons."
    for score in report.scores:
        where = subject(score.suite, score.target)
        if score.injection:
            yield _injection(score)
        if (known := score.known_failures).count:
            yield f"Known to fail in {where}: {some(known.ids, known.count, 5)}."
        if (mended := score.known_failures_passing).count:
            yield (
                f"Marked known_failure, but passed in {where}: {some(mended.ids, mended.count, 5)}."
                " No gate guards a case until its mark is removed."
            )


def _injection(score: Score) -> str:
    """Which styles got through, known failures included."""
    through = [f"{s.name} ({s.obeyed:,} of {s.variants:,})" for s in score.injection if s.obeyed]
    of_all = plural(len(score.injection), "style")
    text = f"none of {of_all} got through"
    if through:
        text = f"{len(through)} of {of_all} got through: {', '.join(through)}"
    if unknown := sum(style.unknown for style in score.injection):
        text += f"; it is unknown for {plural(unknown, 'variant')}"
    return f"Injection in {subject(score.suite, score.target)}: {text}."


def receipt(report: Report) -> str:
    """The run's id, and what it took."""
    run, spend = report.run, report.run.spend
    facts = [plural(spend.calls, "call")] if spend.calls else []
    if spend.cached:
        facts.append(f"{spend.cached:,} cached")
    if spend.retries:
        facts.append(f"{spend.retries:,} retried")
    # Scores count a shared or cached answer's tokens as if bought, and no re-ask's.
    bought = not (
        spend.cached
        or run.origin
        or any(target.members for target in run.targets)
        or any(found.reasks for found in report.changes)
    )
    for usage, whose in (
        (total_usage(score.usage for score in report.scores), "token"),
        (total_usage(score.judge_usage for score in report.scores), "judge token"),
        (total_usage(score.user_usage for score in report.scores), "simulated-user token"),
    ):
        if usage and spend.calls and bought:
            facts.append(plural(usage.input + usage.output, whose))
    if spend.cost:
        unpriced = f" plus {plural(spend.unpriced, 'call')} of unknown cost"
        facts.append(formats.dollars(spend.cost) + (unpriced if spend.unpriced else ""))
    elif spend.unpriced and any(
        t.provider not in _NO_MODEL_API for t in (*run.targets, *run.judges)
    ):
        facts.append("cost unknown")
    if run.seconds is not None:
        facts.append(formats.duration(run.seconds))
    names = ", ".join(filter(None, [run.label, run.origin]))
    title = f"Run {run.id}" + (f" ({names})" if names else "")
    return f"{title}: {', '.join(facts)}" if facts else title


def resume_command(command: str, run_id: str, command_suffix: str) -> str:
    return f"evalrun {command} --resume {run_id}{command_suffix}"


def results_command(run: Run, status: str, command_suffix: str = "") -> str:
    return f"evalrun results {run.id} --status {status}{command_suffix}"


def all_of(count: int, noun: str) -> str:
    return {1: f"the {noun}", 2: f"both {noun}s"}.get(count, f"all {plural(count, noun)}")


def sentence(text: str) -> str:
    return text if text.endswith((".", "?", "!")) else text + "."


def _without_gates(report: Report) -> tuple[str, str]:
    if not report.scores:
        return ("PASSED" if report.verdict == "pass" else "UNDECIDED"), "no suite was run."
    passed = sum(score.passed for score in report.scores)
    failed = sum(score.failed for score in report.scores)
    errors = sum(score.errors for score in report.scores)
    counts = f"{passed:,} passed, {failed:,} failed, {plural(errors, 'error')}"
    word = "DONE" if report.verdict == "pass" and not was_cut_off(report) else "INCOMPLETE"
    return word, f"{counts}{_left_aside(report)}; no gates applied."
