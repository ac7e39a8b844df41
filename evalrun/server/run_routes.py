"""Starting, reading and cancelling runs."""

import re
import uuid
from datetime import datetime
from itertools import islice
from typing import get_args

from msgspec.structs import replace
from starlette.exceptions import HTTPException

from evalrun import config, providers
from evalrun.analysis.scores import scorecard as pooled
from evalrun.api import history, suites
from evalrun.api.workspace import Workspace, run_blocking
from evalrun.compat.omniroute import shapes, shaping
from evalrun.compat.omniroute.library import grade_outputs
from evalrun.core.options import RunOptions
from evalrun.core.plan import TargetSpec
from evalrun.core.results import RunStatus
from evalrun.server.endpoints import Call, Later, Operation, bad
from evalrun.store import RunEntry, StoredRun
from evalrun.store.runs import UNDER_WAY

MOST_RESULTS = 10_000  # In one reply.
_RECENT_RUNS = 20
_RESULTS_OF_A_LISTED_RUN = 200  # The most cases that OmniRoute's own suites have.
_MODEL_NAME = re.compile(r"(?!.*(?://|\.\.))\w[\w.:/@+-]*", re.ASCII)
_FILTERS = {"failed": ("fail", "error"), "passed": ("pass",), "errors": ("error",), "all": ()}


def overview(call: Call) -> shapes.Overview:
    """The suites, recent runs, scorecard and targets; `items` is the runs that the query picks."""
    workspace = call.workspace
    status = call.query.get("status")
    if status and status not in get_args(RunStatus):
        raise bad("status", f"it must be one of {', '.join(get_args(RunStatus))}")
    picked = workspace.store.list_runs(
        suite=call.query.get("suiteId"),
        statuses=[status] if status else [],
        since=_moment(call, "since"),
        until=_moment(call, "until"),
    )
    items = [*map(shaping.run, islice(picked, call.number("limit", 50, 1, 1000)))]
    known = suites.list_suites(workspace, most_cases=_RESULTS_OF_A_LISTED_RUN)
    models = {case["model"] for suite in known for case in suite.cases if case.get("model")}
    declared = config.declared_targets(workspace.evalfile)
    return shapes.Overview(
        suites=[*map(shaping.suite, known)],
        recent_runs=_recent(workspace),
        scorecard=shaping.scorecard(history.newest_scores(workspace)),
        targets=[
            shaping.target("suite-default", None, "The declared targets, else each case's model"),
            *(
                shaping.target("combo" if spec.combo else "model", name, "Declared")
                for name, spec in declared.items()
            ),
            *(shaping.target("model", n, "Named in a case") for n in sorted(models - {*declared})),
        ],
        items=items,
    )


def start(call: Call) -> shapes.Graded | shapes.Run | Later:
    """Grade `outputs`; queue a run of `model` or `combo`; or run `target` and wait for it."""
    asked, workspace = call.body(shapes.RunRequest), call.workspace
    if not suites.exists(workspace, asked.suite_id):
        raise HTTPException(404, f"Suite not found: {asked.suite_id}")
    if asked.api_key_id:
        raise bad("apiKeyId", "there are no stored keys: targets read theirs from the environment")
    if asked.outputs:
        graded = run_blocking(grade_outputs(workspace, asked.suite_id, asked.outputs))
        total, passed, errors = graded.summary.total, graded.summary.passed, graded.summary.errors
        return shapes.Graded(
            suite_id=graded.suite_id,
            suite_name=graded.suite_name,
            results=[*map(shaping.result, graded.results)],
            summary=shaping.summary(total, passed, total - passed - errors, errors),
        )
    wanted = [_options(workspace, asked, *choice) for choice in _choices(asked).items()]
    group = str(uuid.uuid4()) if len(wanted) > 1 else ""
    ids = call.queue.add(workspace, wanted, group)
    if asked.wait or (asked.wait is None and not (asked.model or asked.combo)):
        return Later(ids, lambda then: _finished(then.workspace, ids))
    return shaping.run(workspace.store.entry(workspace.store.get(ids[0])))


def get(call: Call) -> shapes.Run | shapes.Suite:
    """A run with its results, or the suite of this id. `filter` is failed, passed or errors."""
    workspace = call.workspace
    stored = workspace.store.find(call.id) if re.fullmatch("[0-9a-f]{12}", call.id) else None
    if not stored and (suite := suites.find_suite(workspace, call.id)):
        return shaping.suite(suite)
    stored = stored or _stored(call)
    entry, chosen = workspace.store.entry(stored), call.query.get("filter", "all")
    if chosen not in _FILTERS:
        raise bad("filter", f"it must be one of {', '.join(_FILTERS)}")
    if call.query.get("scorecard") == "true":
        card = pooled([history.report_of(stored)])
        parts = {f"tag:{s.name}": s for s in card.tags} | {
            f"check:{s.name}": s for s in card.checks
        }
        return replace(shaping.run(entry), breakdown={k: s.pass_rate for k, s in parts.items()})
    # A client that only polls is spared the results.
    if entry.run.status in UNDER_WAY and not call.query.keys() & {"filter", "limit", "offset"}:
        return shaping.run(entry)
    limit, offset = call.number("limit", 1000, 1, MOST_RESULTS), call.number("offset", 0, 0, 10**12)
    return shaping.run_with_results(entry, stored, limit, offset, _FILTERS[chosen])


def operate(call: Call) -> shapes.Run:
    """Cancel a run, as OmniRoute's command line asks for it."""
    call.body(shapes.Operation)
    return cancel(call)


def cancel(call: Call) -> shapes.Run:
    """Stop a run and keep its results. One that has ended is returned as it is."""
    return shaping.run(history.cancel(call.workspace, _stored(call).run.id))


def scorecard(call: Call) -> shapes.History:
    """Recent runs, and a scorecard of the newest one of each suite and target."""
    workspace, suite = call.workspace, call.id or call.query.get("suiteId") or None
    if call.id and not (
        suites.exists(workspace, call.id) or any(workspace.store.list_runs(suite=suite))
    ):
        raise HTTPException(404, f"Suite not found: {suite}")
    limit = call.number("limit", history.RECENT_RUNS, 1, 100)
    return shapes.History(
        scorecard=shaping.scorecard(history.newest_scores(workspace, suite, limit)),
        runs=_recent(workspace, suite, limit),
    )


def _choices(asked: shapes.RunRequest) -> dict[str, shapes.TargetChoice]:
    """The targets to run, by the field that names each."""
    if asked.target and (asked.model or asked.combo):
        raise bad("target", "give either target, or model or combo")
    choices = {"target.id": asked.target or shapes.TargetChoice()}
    if asked.combo:
        choices = {"combo": shapes.TargetChoice(type="combo", id=asked.combo)}
    elif asked.model and asked.model != "auto":  # What OmniRoute's command line sends by default.
        choices = {"model": shapes.TargetChoice(type="model", id=asked.model)}
    if other := asked.compare_target:
        keys = {shaping.target(each.type, each.id).key for each in (*choices.values(), other)}
        if len(keys) == 1:
            raise bad("compareTarget", "it must differ from target")
        choices["compareTarget.id"] = other
    return choices


def _options(
    workspace: Workspace, asked: shapes.RunRequest, field: str, choice: shapes.TargetChoice
) -> RunOptions:
    options: RunOptions = {
        "suites": asked.suite_id,
        "tags": asked.tag or (),
        "concurrency": asked.concurrency,
    }
    if choice.type == "suite-default":
        return options
    if not choice.id:
        raise bad(field, f"a {choice.type} target needs an id")
    if choice.id not in config.declared_targets(workspace.evalfile) and not _is_model(choice.id):
        raise bad(field, "name a declared target or a model: a request cannot name code or a URL")
    return options | ({"models": choice.id} if choice.type == "model" else {"combos": choice.id})


def _is_model(name: str) -> bool:
    """Whether it reaches a model API at its usual address, and nothing else."""
    provider, colon, _ = name.partition(":")
    if colon and config.is_provider(provider):
        described = providers.describe(TargetSpec(name=name, provider=provider))
        if provider not in providers.NAMES or described.kind != "api":
            return False
    return _MODEL_NAME.fullmatch(name) is not None


def _finished(workspace: Workspace, ids: list[str]) -> shapes.Finished:
    stored = [workspace.store.get(run_id) for run_id in ids]
    runs = [shaping.run_with_results(workspace.store.entry(s), s, MOST_RESULTS) for s in stored]
    return shapes.Finished(
        id=runs[0].id,
        status=next((run.status for run in runs if run.status != "completed"), "completed"),
        suite_id=runs[0].suite_id,
        run_group_id=runs[0].run_group_id,
        runs=runs,
        scorecard=shaping.scorecard(map(history.report_of, stored)),
        recent_runs=_recent(workspace),
        history_scorecard=shaping.scorecard(history.newest_scores(workspace)),
    )


def _recent(
    workspace: Workspace, suite: str | None = None, limit: int = _RECENT_RUNS
) -> list[shapes.Run]:
    def shaped(entry: RunEntry) -> shapes.Run:
        stored = workspace.store.get(entry.run.id)
        return shaping.run_with_results(entry, stored, _RESULTS_OF_A_LISTED_RUN)

    return [*map(shaped, islice(workspace.store.list_runs(suite=suite), limit))]


def _stored(call: Call) -> StoredRun:
    if stored := call.workspace.store.find(call.id):
        return stored
    raise HTTPException(404, f"No run or suite: {call.id}")


def _moment(call: Call, name: str) -> datetime | None:
    try:
        text = call.query.get(name)
        return datetime.fromisoformat(text).astimezone() if text else None
    except (ValueError, OverflowError):
        raise bad(name, "it must be an ISO date or time, such as 2027-01-31") from None


OPERATIONS = [
    Operation(
        "GET",
        "/api/evals",
        overview,
        (shapes.Overview,),
        query=("suiteId", "status", "since", "until", "limit"),
    ),
    Operation(
        "POST", "/api/evals", start, (shapes.Run, shapes.Finished, shapes.Graded), shapes.RunRequest
    ),
    Operation(
        "GET", "/api/evals/scorecard", scorecard, (shapes.History,), query=("suiteId", "limit")
    ),
    Operation(
        "GET",
        "/api/evals/{id}",
        get,
        (shapes.Run, shapes.Suite),
        query=("filter", "scorecard", "limit", "offset"),
    ),
    Operation("POST", "/api/evals/{id}", operate, (shapes.Run,), shapes.Operation),
    Operation("POST", "/api/evals/{id}/cancel", cancel, (shapes.Run,)),
    Operation("GET", "/api/evals/{id}/history", scorecard, (shapes.History,), query=("limit",)),
]
