"""A run's answers in the order for labelling, and keeping the labels that they get.

The order is that of a hash of each question. So it is random, yet the same for everyone and in
every run, and a run's labels are a random sample of it as far as they cover the start of its order.
An answer that changes keeps its place, and so shows as a gap in the sample.
"""

import getpass
import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from evalrun.api.workspace import Workspace
from evalrun.checks.judges import transcript
from evalrun.checks.kinds import judged
from evalrun.core.calls import Message, Record
from evalrun.core.codec import digest
from evalrun.core.errors import UsageError, did_you_mean, shown_path
from evalrun.core.git import GitError, Repository
from evalrun.core.results import CaseInput, CheckResult, Result, with_children
from evalrun.core.secrets import mask
from evalrun.core.steps import tool_steps
from evalrun.core.text import as_text, shorten, some
from evalrun.reports.cases import call_text, conversation
from evalrun.store import StoredRun, labels_file
from evalrun.store.labels_file import Label

_adding = threading.Lock()


class Graded(Struct, frozen=True, gc=False):
    """A result on which the check gave a verdict, without its texts."""

    rank: str
    answer: str  # As in a Label.
    passed: bool
    suite: str
    target: str
    position: int
    repeat: int


class Shown(Record, frozen=True, kw_only=True):
    """What a person needs to label an answer. Nothing in it tells the verdict."""

    case: str
    input: str
    context: str
    output: str
    expected: str  # What the check's judge was asked to look for, if it has one.


class Added(Record, frozen=True, kw_only=True):
    file: str
    new: int
    changed: int  # In place of the same person's other label.
    unchanged: int
    # All labels of each of these answers on which people now differ.
    disputes: tuple[tuple[Label, ...], ...]
    attributes: str  # The .gitattributes that was edited, so that branches merge.


def labels_path(workspace: Workspace) -> Path:
    return workspace.root / labels_file.NAME


def answer_key(asked: CaseInput, result: Result) -> str:
    """Label files hold it, so it never changes. It leaves out ids, times and all grading."""
    answer = result.answer
    assert answer
    said = _said(result.transcript or asked.messages)
    calls = [(call.name, call.arguments) for call in answer.tool_calls]
    return digest(said or asked.vars, answer.text, calls, answer.context or ())


def in_random_order(
    stored: StoredRun, check: str, suite: str | None = None
) -> tuple[list[Graded], int]:
    """The results that `check` graded, and how many more answers it left without a verdict."""
    found, ungraded = [], 0
    copies: Counter[int] = Counter()
    names = {name: name for name in (*stored.suite_numbers, *stored.target_numbers)}
    for _, result in stored.results(suite=suite):
        if not result.answer or not (own := checks_named(result.checks, check)):
            continue
        asked = stored.case_input(result.suite, result.position)
        question = digest(check, _said(asked.messages) or asked.vars)
        copies[same := hash((question, result.target))] += 1  # Each ask has its own chance.
        statuses = {one.status for one in own}
        if "fail" not in statuses and statuses != {"pass"}:
            ungraded += 1
            continue
        rank, key = digest(question, copies[same]), answer_key(asked, result)
        place = names[result.suite], names[result.target], result.position, result.repeat
        found.append(Graded(rank, key, "fail" not in statuses, *place))
    if not found:
        raise _nothing_graded(stored, check, suite, ungraded)
    found.sort(key=lambda one: one.rank)
    return found, ungraded


def distinct(order: Iterable[Graded], without: Iterable[str] = ()) -> Iterator[Graded]:
    """The first of each answer, but for those whose keys are in `without`."""
    seen = set(without)
    for one in order:
        if one.answer not in seen:
            seen.add(one.answer)
            yield one


def to_label(
    stored: StoredRun, check: str, held: Iterable[Label], suite: str | None = None
) -> tuple[Iterator[Graded], int, int]:
    """The answers that no random sample has had yet, the count of all, and of those it has had."""
    order, _ = in_random_order(stored, check, suite)
    answers = {one.answer for one in order}
    done = answers & {label.answer for label in held if label.check == check and label.random}
    return distinct(order, done), len(answers), len(done)


def checks_named(checks: Sequence[CheckResult], name: str) -> list[CheckResult]:
    """At any depth. A check without a name goes by its kind."""
    return [
        found
        for check in checks
        for found in ([check] if check.name == name else checks_named(check.children, name))
    ]


def check_names(stored: StoredRun, suite: str | None = None) -> list[str]:
    """Those with a judge first, then the others that have names, then the rest."""
    ranks: dict[str, tuple[bool, bool]] = {}
    for _, result in stored.results(suite=suite):
        for check in with_children(result.checks):
            if check.name not in ranks and (check.named or not check.children):
                has_judge = any(one.kind in judged.CHECKS for one in with_children([check]))
                ranks[check.name] = not has_judge, not check.named
    return sorted(ranks, key=ranks.__getitem__)


def result_of(stored: StoredRun, one: Graded) -> tuple[CaseInput, Result]:
    result = stored.result(one.suite, one.target, one.position, one.repeat)
    assert result
    return stored.case_input(one.suite, one.position), result


def shown(asked: CaseInput, result: Result, check: str) -> Shown:
    answer, messages = result.answer, conversation(asked, result)
    assert answer
    earlier = [call for message in messages for call in message.tool_calls]
    calls = [
        f"calls {call_text(call)}" + (f" and gets: {got}" if got else "")
        for call, step in zip(answer.tool_calls, tool_steps(answer), strict=True)
        if call not in earlier
        for got in [step.error or step.output]
    ]
    own = with_children(checks_named(result.checks, check))
    return Shown(
        case=result.case,
        input=_question(messages) or as_text(asked.vars or None),
        context="\n\n".join(answer.context or ()),
        output="\n".join(filter(None, [*calls, answer.text])),
        expected="\n".join(one.expected for one in own if one.kind in judged.CHECKS),
    )


def reason(result: Result, check: str) -> str:
    own = with_children(checks_named(result.checks, check))
    return "\n".join(one.reason for one in own if one.reason and not one.children)


def labeller(workspace: Workspace) -> str:
    """Who is labelling, if they do not say: their name in git, else on this machine."""
    with suppress(GitError):
        if name := Repository(workspace.root).line("config", "user.name"):
            return name
    with suppress(OSError, KeyError, ImportError):
        return getpass.getuser()
    return "unknown"


def add(workspace: Workspace, labels: Iterable[Label]) -> Added:
    """Keep those that say something new. Raises UsageError, and then none was kept."""
    path = labels_path(workspace)
    with _adding:
        held = {(one.check, one.answer, one.by): one for one in labels_file.read(path)}
        fresh, touched = [], set()
        counts: Counter[str] = Counter()
        for given in labels:
            label = replace(given, by=mask(given.by), note=mask(given.note))
            old = held.get(key := (label.check, label.answer, label.by))
            touched.add(key[:2])
            counts["new" if not old else "same" if old.label == label.label else "changed"] += 1
            if old:
                note = label.note or (old.note if old.label == label.label else "")
                label = replace(label, at=old.at, random=label.random or old.random, note=note)
            if not old or label != replace(old, case=label.case):
                held[key] = replace(label, at=_after(label.at))
                fresh.append(held[key])
        attributes = labels_file.append(path, fresh) if fresh else None
    groups: dict[tuple[str, str], list[Label]] = {}
    for key, label in held.items():
        if key[:2] in touched:
            groups.setdefault(key[:2], []).append(label)
    return Added(
        file=shown_path(path),
        new=counts["new"],
        changed=counts["changed"],
        unchanged=counts["same"],
        disputes=tuple((*group,) for group in groups.values() if is_disputed(group)),
        attributes=shown_path(attributes) if attributes else "",
    )


def is_disputed(labels: Iterable[Label]) -> bool:
    return len({one.label for one in labels}) > 1


def said(label: Label) -> str:
    return f"{label.by} says {label.label}" + f" ({shorten(label.note, 200)})" * bool(label.note)


def _after(earlier: str) -> str:
    """Now; but a correction comes later than what it corrects, whatever the clocks say."""
    moment = datetime.now(UTC)
    with suppress(ValueError, TypeError, OverflowError):
        moment = max(moment, datetime.fromisoformat(earlier) + timedelta(milliseconds=1))
    return moment.isoformat(timespec="milliseconds")


def _said(messages: Iterable[Message]) -> list[object]:
    return [
        (m.role, m.content, m.images, [(c.name, c.arguments) for c in m.tool_calls])
        for m in messages
    ]


def _question(messages: Sequence[Message]) -> str:
    alone = len(messages) == 1 and messages[0].role == "user" and not messages[0].images
    return messages[0].content if alone else transcript(messages)


def _nothing_graded(stored: StoredRun, check: str, suite: str | None, ungraded: int) -> UsageError:
    if ungraded:
        hint = "`evalrun results` shows why"
        return UsageError(f"'{check}' gave no verdict in run {stored.run.id}", hint=hint)
    names = check_names(stored, suite)
    hint = did_you_mean(check, names) or (f"it has {some(names, len(names))}" if names else "")
    return UsageError(f"run {stored.run.id} has no answer with a check '{check}'", hint=hint)
