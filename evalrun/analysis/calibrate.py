"""How well a judge agrees with the user's own labels."""

from collections import Counter

from evalrun.analysis.records import MOST_CASES_LISTED
from evalrun.core.calls import Record
from evalrun.core.errors import Place
from evalrun.core.results import Spend, Status
from evalrun.stats.intervals import wilson
from evalrun.stats.summaries import cohen_kappa


class Share(Record, frozen=True, kw_only=True):
    count: int
    total: int
    rate: float | None
    interval: tuple[float, float] | None


class Judged(Record, frozen=True, kw_only=True):
    """One labelled answer, with what the judge made of it."""

    case: str
    label: Status
    verdict: Status
    reason: str
    input: str
    output: str
    place: Place


class Calibration(Record, frozen=True, kw_only=True):
    judge: str
    total: int
    errors: int  # Answers with no verdict; they are in no rate.
    agreement: Share
    kappa: float | None  # None when judge and labels all give one and the same verdict.
    false_passes: Share  # Of the answers labelled fail.
    false_fails: Share  # Of those labelled pass.
    disagreements: tuple[Judged, ...]  # These two hold at most MOST_CASES_LISTED.
    errored: tuple[Judged, ...]
    spend: Spend

    @property
    def exit_code(self) -> int:
        return 3 if self.errors else 0


class Tally:
    def __init__(self) -> None:
        self._pairs: Counter[tuple[Status, Status]] = Counter()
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


def _share(count: int, total: int) -> Share:
    if not total:
        return Share(count=0, total=0, rate=None, interval=None)
    return Share(count=count, total=total, rate=count / total, interval=wilson(count, total))
