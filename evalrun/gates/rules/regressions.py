"""The rules on cases that got worse, whatever others gained."""

from fractions import Fraction
from math import floor

from evalrun.analysis.counting import named
from evalrun.analysis.records import Cases, GateStatus
from evalrun.core.fragments import defined, typed
from evalrun.core.numbers import limit_of, percent
from evalrun.core.text import plural
from evalrun.gates.comparison import Comparison, State, States, lacks_old
from evalrun.gates.rule import NOT_ASKED, Judgement, Rule, status_of, unknowns
from evalrun.gates.tally import Selected
from evalrun.stats.paired import Pairs, mean_difference

_THIN = "pass less often than before, beyond chance, though no one case stands out"


def max_regressions(seen: Selected, limit: Fraction) -> Judgement:
    compared = Comparison(seen, naming=int(limit))
    cases = compared.cases(compared.is_confirmed)
    thin = compared.proven and not limit and not cases.count
    status = _status(compared, limit, fails=thin or cases.count > limit, open_ended=not limit)
    of_all = plural(seen.cases, "case")
    if thin:
        reason = f"Some of {of_all} {_THIN}."
    elif cases.count:
        found = plural(cases.count, "confirmed regression")
        reason = f"{found} in {of_all} ({named(cases)}); the maximum is {limit}."
    else:
        reason = f"No confirmed regression in {of_all}."
    return Judgement(
        status,
        cases.count or int(thin),
        reason + _doubts(compared, status) + unknowns(seen, status),
        compared.cases(_fell_at_times) if thin else cases,
        compared.regressions(),
        compared.wanted(),
    )


def max_drop(seen: Selected, limit: Fraction) -> Judgement:
    compared = Comparison(seen, naming=floor(limit * seen.cases))
    cases, pairs = compared.cases(compared.is_confirmed), compared.pairs()
    share = Fraction(cases.count, compared.paired or 1)
    drop, least, most = (_drop(compared.pairs(unknown_passes=at)) for at in (None, True, False))
    thin = share <= limit and compared.proven and (least > limit or not limit)
    # How far the rate fell takes the old version's answer to every case.
    unmeasured = bool(limit and share <= limit and compared.proven and pairs is None)
    fails, open_ended = thin or share > limit, most > limit
    status = _status(compared, limit * compared.paired, fails=fails, open_ended=open_ended)
    status = "undecided" if unmeasured else status
    of_all, maximum = plural(compared.paired, "case"), f"the maximum is {limit_of(percent, limit)}"
    if share > limit:
        reason = (
            f"{cases.count:,} of {of_all} regressed for certain "
            f"({percent(share, limit)}: {named(cases)}); {maximum}."
        )
    elif thin and drop <= limit:
        reason = f"Some of {of_all} {_THIN}."
    elif not pairs:
        reason = f"{cases.count:,} of {of_all} regressed; {maximum}."
    else:
        reason = f"The pass rate of {plural(sum(pairs.values()), 'paired case')} "
        if drop <= 0:
            reason += f"rose by {percent(-drop)}." if drop else "is unchanged."
        elif drop <= limit:
            reason += f"fell by {percent(drop, limit)}; {maximum}."
        elif thin:
            reason += f"fell by {percent(drop, limit)}, beyond chance; {maximum}."
        else:
            reason += f"fell by {percent(drop, limit)}, which may be chance."
    reason += NOT_ASKED if unmeasured else _doubts(compared, status)
    return Judgement(
        status,
        float(max(drop, share)),
        reason + unknowns(seen, status),
        compared.cases(_fell_at_times) if thin else cases,
        compared.regressions(),
        compared.wanted(all_old=unmeasured),
    )


def _drop(pairs: Pairs | None) -> Fraction:
    return -mean_difference(pairs) if pairs else Fraction()


def _status(
    compared: Comparison, allowed: Fraction, *, fails: bool, open_ended: bool
) -> GateStatus:
    """`open_ended`: a thin fall would fail the gate, were the unknown results failures."""
    possible = compared.cases(lambda s: compared.is_confirmed(s) or compared.is_open(s)).count
    doubt = compared.looking_further or compared.old_is_silent
    doubt = doubt or (open_ended and (compared.proven or compared.may_have_fallen))
    doubt = doubt or (compared.worse_but_regraded and not allowed)
    return status_of(worst_holds=not (fails or doubt or possible > allowed), best_holds=not fails)


def _fell_at_times(state: State) -> bool:
    passed_before, asked_before, passed, asked = state.history.total
    return passed * asked_before < passed_before * asked


def _doubts(compared: Comparison, status: GateStatus) -> str:
    if status == "fail":
        return ""
    if compared.old_is_silent:
        return " The old version gave no answer that could be graded."
    text = ""
    rerouted = compared.cases(lambda s: s.rerouted and compared.is_unsettled(s))
    unmatched = compared.cases(lambda s: not s.rerouted and lacks_old(s))
    unsettled = compared.cases(
        lambda s: compared.is_unsettled(s) and not (s.rerouted or lacks_old(s))
    )
    regraded = compared.cases(lambda s: s.regraded and compared.is_worse(s))
    if rerouted.count:
        text += f" {_those(rerouted)} failed while a member of the combo was down."
    if unmatched.count:
        text += f" {_those(unmatched)} failed, with no answer of the old version to compare."
    if unsettled.count:
        text += f" {_those(unsettled)} failed, and could not be asked again."
    elif compared.looking_further:
        text += " A fall is suspected." + NOT_ASKED
    if regraded.count or compared.worse_but_regraded:
        text += (
            f" {_those(regraded) if regraded.count else 'Some cases'} did worse, but the baseline"
            " was graded with other checks or another judge: review, then run"
            " `evalrun baseline update`."
        )
    return text


def _those(cases: Cases) -> str:
    return f"{plural(cases.count, 'case')} ({named(cases)})"


RULES = {
    name: Rule(
        value, judge, meters=(States,), compares=True, lifts="no regression", blames="listed"
    )
    for name, judge, value in (
        (
            "max_regressions",
            max_regressions,
            typed(
                "integer", "Fails when more cases than this got worse, beyond chance.", minimum=0
            ),
        ),
        (
            "max_drop",
            max_drop,
            defined(
                "rate",
                "Fails when a larger share of the cases got worse, or the pass rate fell by more, "
                "beyond chance.",
            ),
        ),
    )
}
