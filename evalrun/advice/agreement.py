"""How far a judge's verdicts agree with labels, and a run's pass rate without its errors."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from evalrun.analysis.records import MOST_CASES_LISTED
from evalrun.api import labelling
from evalrun.api.labelling import Graded
from evalrun.api.workspace import Workspace
from evalrun.core.calls import Record
from evalrun.core.errors import Place, UsageError
from evalrun.core.results import Spend, Status
from evalrun.core.text import plural, shorten
from evalrun.flags import command_suffix, shell_word
from evalrun.reports import formats, literal, tables
from evalrun.reports.formats import plain
from evalrun.reports.literal import line, quoted
from evalrun.reports.tables import Column, painted, paragraphs
from evalrun.stats import correction
from evalrun.stats.intervals import wilson
from evalrun.stats.summaries import cohen_kappa
from evalrun.store import labels_file
from evalrun.store.labels_file import Label, Mark, majority

_MOST_ERRORS_SHOWN = 3
_RATES = [
    Column("measure"),
    Column("count", formats.count),
    Column("of", formats.count),
    Column("rate", formats.rate),
    Column("interval", formats.interval, "95% interval"),
]


class Share(Record, frozen=True, kw_only=True):
    count: int
    total: int
    rate: float | None
    interval: tuple[float, float] | None


class Judged(Record, frozen=True, kw_only=True):
    """One labelled answer, with what the judge made of it."""

    case: str
    label: str
    verdict: Status
    reason: str
    input: str
    output: str
    place: Place | None = None
    note: str = ""  # Of those who labelled it.


class Dispute(Record, frozen=True, kw_only=True):
    """An answer on which people differ."""

    case: str
    input: str
    output: str
    labels: tuple[Label, ...]


class Corrected(Record, frozen=True, kw_only=True):
    pass_rate: float
    interval: tuple[float, float]
    labels: int  # The results in the random sample that have one,
    unlabelled: int  # and those that have none, or as many on each side. They widen the interval.
    labels_alone: tuple[float, float]  # The interval without the judge.
    labels_saved: int  # How many more it would take to make that one as narrow.


class TargetRate(Record, frozen=True, kw_only=True):
    target: str
    judged: Share  # The passes that the check gave.
    corrected: Corrected | None


class Calibration(Record, frozen=True, kw_only=True):
    judge: str  # For a run, the check's name.
    total: int
    errors: int  # Answers with no verdict; they are in no rate.
    agreement: Share
    kappa: float | None  # None when judge and labels all give one and the same verdict.
    false_passes: Share  # Of the answers labelled fail.
    false_fails: Share  # Of those labelled pass.
    disagreements: tuple[Judged, ...]  # These two hold at most MOST_CASES_LISTED.
    errored: tuple[Judged, ...]
    spend: Spend
    unseen: tuple[str, ...] = ()  # What of a file the judge did not get.
    # The rest is only for a run.
    run: str = ""
    corrected: Corrected | None = None  # Of all targets together. None without a random sample.
    targets: tuple[TargetRate, ...] = ()
    disputed: int = 0
    disputes: tuple[Dispute, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def exit_code(self) -> int:
        return 3 if self.errors else 0


class Picked(Record, frozen=True, kw_only=True):
    """One labelled pair. A label or a pick is "1", "2" or "tie"."""

    case: str
    label: str
    picks: tuple[str, ...]  # With the first answer shown first, then second. None on an error.
    reason: str
    input: str
    output_1: str
    output_2: str
    place: Place


class PairCalibration(Record, frozen=True, kw_only=True):
    judge: str
    total: int
    errors: int
    agreement: Share  # Right in every order that was asked.
    as_given: Share  # Right with the first answer shown first,
    swapped: Share  # and with it shown second.
    consistent: Share  # The same pick in both orders, right or not.
    disagreements: tuple[Picked, ...]
    errored: tuple[Picked, ...]
    spend: Spend
    unseen: tuple[str, ...] = ()

    @property
    def exit_code(self) -> int:
        return 3 if self.errors else 0


class Agreement:
    def __init__(self) -> None:
        self._pairs: Counter[tuple[str, str]] = Counter()
        self._disagreements: dict[int, Judged] = {}
        self._errored: dict[int, Judged] = {}

    def add(self, position: int, judged: Judged) -> None:
        self._pairs[judged.label, judged.verdict] += 1
        kept = self._errored if judged.verdict == "error" else self._disagreements
        if judged.verdict != judged.label and len(kept) < MOST_CASES_LISTED:
            kept[position] = judged

    def calibration(self, judge: str, spend: Spend) -> Calibration:
        graded = Counter({pair: n for pair, n in self._pairs.items() if pair[1] != "error"})
        good, bad = graded["pass", "pass"], graded["fail", "fail"]
        let_in, shut_out = graded["fail", "pass"], graded["pass", "fail"]
        return Calibration(
            judge=judge,
            total=self._pairs.total(),
            errors=self._pairs.total() - graded.total(),
            agreement=_share(good + bad, graded.total()),
            kappa=cohen_kappa(graded),
            false_passes=_share(let_in, let_in + bad),
            false_fails=_share(shut_out, shut_out + good),
            disagreements=tuple(one for _, one in sorted(self._disagreements.items())),
            errored=tuple(one for _, one in sorted(self._errored.items())),
            spend=spend,
        )


class PairAgreement:
    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._disagreements: dict[int, Picked] = {}
        self._errored: dict[int, Picked] = {}

    def add(self, position: int, pair: Picked) -> None:
        right = [pick == pair.label for pick in pair.picks]
        self._counts.update(total=1, graded=bool(right), agreement=bool(right) and all(right))
        self._counts.update(as_given=sum(right[:1]), swapped=sum(right[1:]))
        if len(right) == 2:
            self._counts.update(twice=1, consistent=len({*pair.picks}) == 1)
        kept = self._disagreements if right else self._errored
        if not (right and all(right)) and len(kept) < MOST_CASES_LISTED:
            kept[position] = pair

    def calibration(self, judge: str, spend: Spend) -> PairCalibration:
        n = self._counts
        return PairCalibration(
            judge=judge,
            total=n["total"],
            errors=n["total"] - n["graded"],
            agreement=_share(n["agreement"], n["graded"]),
            as_given=_share(n["as_given"], n["graded"]),
            swapped=_share(n["swapped"], n["twice"]),
            consistent=_share(n["consistent"], n["twice"]),
            disagreements=tuple(one for _, one in sorted(self._disagreements.items())),
            errored=tuple(one for _, one in sorted(self._errored.items())),
            spend=spend,
        )


def _share(count: int, total: int) -> Share:
    if not total:
        return Share(count=0, total=0, rate=None, interval=None)
    return Share(count=count, total=total, rate=count / total, interval=wilson(count, total))


def of_run(workspace: Workspace, ref: str, check: str, suite: str | None) -> Calibration:
    """The verdicts that `check` gave in a run, against the project's labels. It calls nothing."""
    stored = workspace.find_run(ref)
    order, ungraded = labelling.in_random_order(stored, check, suite)
    held = labels_file.by_answer(labels_file.read(labelling.labels_path(workspace)), check)
    words = ["label", ref, "--check", check, *(("--suite", suite) if suite else ())]
    more = f"`evalrun {' '.join(map(shell_word, words))} -o labels.csv{command_suffix(workspace)}`"
    labelled = [*labelling.distinct(one for one in order if one.answer in held)]
    if not labelled:
        hint = f"{more} writes some to label"
        hint += f"; the {len(held):,} that have one are other answers" if held else ""
        raise UsageError(f"no answer of run {stored.run.id} has a label for '{check}'", hint=hint)
    tally, disputes = Agreement(), []
    for position, one in enumerate(labelled):
        labels = held[one.answer]
        asked, result = labelling.result_of(stored, one)
        seen = labelling.shown(asked, result, check)
        if labelling.is_disputed(labels):
            disputes.append(
                Dispute(case=seen.case, input=seen.input, output=seen.output, labels=(*labels,))
            )
        if mark := majority(labels):
            judged = Judged(
                case=seen.case,
                label=mark,
                verdict="pass" if one.passed else "fail",
                reason=labelling.reason(result, check),
                input=seen.input,
                output=seen.output,
                note="; ".join(label.note for label in labels if label.note),
            )
            tally.add(position, judged)
    drawn = {key: majority(labels) for key, labels in held.items() if any(x.random for x in labels)}
    by_target = defaultdict(list)
    for one in order:
        by_target[one.target].append(one)
    names = [target.name for target in stored.run.targets if target.name in by_target]
    rates = [target_rate(name, by_target[name], drawn) for name in names]
    notes = [*_caveats(rates, sum(one.answer not in drawn for one in labelled), more)]
    if ungraded:
        notes.append(f"'{check}' gave no verdict on {plural(ungraded, 'answer')}, in no rate.")
    if stored.run.status != "completed" or stored.run.shard:
        notes.append("This is part of a run, so the rates are only those of the answers it has.")
    return replace(
        tally.calibration(check, Spend()),
        run=stored.run.id,
        corrected=_together(rates),
        targets=(*rates,),
        disputed=len(disputes),
        disputes=(*disputes[:MOST_CASES_LISTED],),
        notes=(*notes,),
    )


def target_rate(
    target: str, order: Sequence[Graded], drawn: Mapping[str, Mark | None]
) -> TargetRate:
    """`drawn`: the labels of answers that were drawn at random."""
    judged = _share(sum(one.passed for one in order), len(order))
    size = correction.sample_size((bool(drawn.get(one.answer)) for one in order), len(order))
    if not size:
        return TargetRate(target=target, judged=judged, corrected=None)
    n = Counter((one.passed, drawn.get(one.answer)) for one in order[:size])
    strata = [
        correction.Stratum(said, count, n[said, "pass"], n[said, "fail"], n[said, None])
        for said, count in ((True, judged.count), (False, judged.total - judged.count))
    ]
    cases = len({(one.suite, one.position) for one in order})
    rate, (low, high) = correction.corrected(strata, cases)
    passed, unknown = sum(s.passed for s in strata), sum(s.unknown for s in strata)
    labels = size - unknown
    corrected = Corrected(
        pass_rate=rate,
        interval=(low, high),
        labels=labels,
        unlabelled=unknown,
        labels_alone=(wilson(passed, size)[0], wilson(passed + unknown, size)[1]),
        labels_saved=max(0, correction.labels_alone(rate, high - low, cases) - labels),
    )
    return TargetRate(target=target, judged=judged, corrected=corrected)


def _together(rates: Sequence[TargetRate]) -> Corrected | None:
    """Targets may share answers and so labels. The mean of their ends holds even then."""
    parts = [(one.judged.total, one.corrected) for one in rates if one.corrected]
    if len(parts) < len(rates) or len(rates) == 1:
        return rates[0].corrected if len(rates) == 1 else None
    total = sum(size for size, _ in parts)
    weighted = [
        [size / total * value for value in (c.pass_rate, *c.interval, *c.labels_alone)]
        for size, c in parts
    ]
    rate, low, high, alone_low, alone_high = map(sum, zip(*weighted, strict=True))
    return Corrected(
        pass_rate=rate,
        interval=(low, high),
        labels=sum(c.labels for _, c in parts),
        unlabelled=sum(c.unlabelled for _, c in parts),
        labels_alone=(alone_low, alone_high),
        labels_saved=sum(c.labels_saved for _, c in parts),
    )


def _caveats(rates: Sequence[TargetRate], picked: int, more: str) -> Iterator[str]:
    if picked:
        yield f"Not drawn at random, and so in no corrected rate: {plural(picked, 'answer')}."
    for one in rates:
        if not one.corrected:
            yield (
                f"No corrected rate for {one.target}: its labels are not yet a random sample of "
                f"{correction.FEWEST_LABELS} or more from this run. {more} writes what is missing."
            )
        elif gaps := one.corrected.unlabelled:
            yield (
                f"The sample of {one.target} has {plural(gaps, 'answer')} with no label, or with "
                "people evenly split. That widens the interval, which allows for either label."
            )


def render(found: Calibration | PairCalibration, format: str, *, limit: int = 10) -> Iterator[str]:
    """`limit`: how many disagreements to show. JSON and CSV hold all that were kept."""
    if format == "json":
        return literal.json_document(plain(found))
    listed: list[Judged | Picked] = [*found.disagreements, *found.errored]
    blocks = [
        _block(one) if isinstance(one, Judged) else _pair_block(one)
        for one in (*found.disagreements[:limit], *found.errored[: min(limit, _MOST_ERRORS_SHOWN)])
    ]
    if isinstance(found, Calibration):
        names = ["case", "label", "verdict", "reason", "input", "output"]
        shares = {
            "agreement": found.agreement,
            "false passes": found.false_passes,
            "false fails": found.false_fails,
        }
        blocks += map(_dispute_block, found.disputes[:limit])
    else:
        names = ["case", "label", "picks", "reason", "input", "output_1", "output_2"]
        shares = {"right as given": found.as_given}
        if found.swapped.total:
            shares["right when swapped"] = found.swapped
            shares["right in both orders"] = found.agreement
            shares["same pick in both"] = found.consistent
    if format == "csv":
        values = ((getattr(one, name) for name in names) for one in listed)
        rows = ([", ".join(v) if isinstance(v, tuple) else v for v in row] for row in values)
        return tables.render([*map(Column, names)], rows, format)
    rates = [(name, s.count, s.total, s.rate, s.interval) for name, s in shares.items()]
    table = tables.render(_RATES, rates, format)
    if format == "markdown":
        quoted_blocks = ([literal.code_block(block)] for block in blocks)
        return paragraphs([table, literal.bullets(_summary(found, limit)), *quoted_blocks])
    return paragraphs([*blocks, table, map(line, _summary(found, limit))])


def _heading(title: str, colour: str, one: Judged | Picked) -> list[str]:
    place = f" ({line(str(one.place))})" if one.place else ""
    return [
        f"{painted(title, colour)} {line(one.case)}{place}, labelled {one.label}",
        *([f"  input:  {quoted(one.input)}"] if one.input else []),
    ]


def _block(one: Judged) -> list[str]:
    title = "ERROR" if one.verdict == "error" else f"FALSE {one.verdict.upper()}"
    return [
        *_heading(title, "error" if one.verdict == "error" else "fail", one),
        f"  answer: {quoted(one.output)}",
        *([line(f"  judge:  {shorten(one.reason, 500)}")] if one.reason else []),
        *([line(f"  note:   {shorten(one.note, 500)}")] if one.note else []),
    ]


def _pair_block(one: Picked) -> list[str]:
    title = f"PICKED {' THEN '.join(one.picks).upper()}" if one.picks else "ERROR"
    return [
        *_heading(title, "fail" if one.picks else "error", one),
        f"  1:      {quoted(one.output_1)}",
        f"  2:      {quoted(one.output_2)}",
        *([line(f"  judge:  {shorten(one.reason, 500)}")] if one.reason else []),
    ]


def _dispute_block(one: Dispute) -> list[str]:
    return [
        f"{painted('PEOPLE DISAGREE', 'error')} {line(one.case)}",
        *([f"  input:  {quoted(one.input)}"] if one.input else []),
        f"  answer: {quoted(one.output)}",
        *(line(f"  {labelling.said(label)}") for label in one.labels),
    ]


def _summary(found: Calibration | PairCalibration, limit: int) -> Iterator[str]:
    spend, agreement = found.spend, found.agreement
    noun = "answer" if isinstance(found, Calibration) else "pair"
    if isinstance(found, Calibration) and found.run:
        yield f"'{found.judge}' in run {found.run}, against labels on {plural(found.total, noun)}."
    else:
        cost = formats.dollars(spend.whole_cost)
        calls = plural(spend.calls, "call")
        yield f"{found.judge} judged {plural(found.total, noun)}: {calls}, cost {cost}."
    if found.errors:
        yield f"No verdict on {plural(found.errors, noun)}, left out of the rates."
    if (hidden := agreement.total - agreement.count - limit) > 0:
        yield f"Not shown: {plural(hidden, 'disagreement')}; use --limit or --format csv."
    if isinstance(found, PairCalibration):
        return
    if not found.false_passes.total or not found.false_fails.total:
        yield "Kappa and both error rates need verdicts on answers of both labels."
    elif found.kappa is not None:
        yield f"Kappa is {found.kappa:.2f}: 1 is full agreement, and 0 is what chance gives."
    if found.disputed:
        disputed = plural(found.disputed, noun)
        yield f"People disagree on {disputed}. The majority counts, and a tie has no label."
    for one in found.targets:
        yield from _rate_lines(one)
    yield from found.notes


def _rate_lines(one: TargetRate) -> Iterator[str]:
    judged, found = one.judged, one.corrected
    given = f"{formats.rate(judged.rate)} of {plural(judged.total, 'answer')}"
    if not found:
        yield f"{one.target}: the judge passed {given}."
        return
    rate = f"{formats.rate(found.pass_rate)} (95% interval {formats.interval(found.interval)})"
    yield f"{one.target}: the judge passed {given}. Corrected pass rate: {rate}."
    saved = plural(found.labels_saved, "label") if found.labels_saved else "no labels"
    alone = (
        f"{plural(found.labels, 'random label')} alone give {formats.interval(found.labels_alone)}"
    )
    yield f"  {alone}, so the judge saves {saved}."
