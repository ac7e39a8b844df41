import pytest

import evalrun

MEMBERS = {name: {"provider": "recorded", "output": name} for name in "abc"}


def evalfile(project, tags, **combo):
    combo = {"combo": "by-tag", "of": [*"abc"], "routes": {"law": "b", "math": "c"}} | combo
    cases = [{"input": f"q{n}", "tags": each} for n, each in enumerate(tags)]
    suite = {"cases": cases, "expect": [{"exact": "a"}], "targets": "routed"}
    return project.evalfile({"targets": MEMBERS | {"routed": combo}, "suites": {"s": suite}})


def test_the_first_route_that_fits_serves_and_else_the_first_member(project):
    path = evalfile(project, [["math"], ["math", "law"], ["art"], []])
    results = evalrun.results(evalrun.run(path), evalfile=path)
    assert [result.answer.served_by for result in results] == [*"cbaa"]


@pytest.mark.parametrize(
    ("routes", "message"),
    [
        ({"law": "b", "maths": "c"}, "did you mean 'math'"),
        ({"law": "b", "math": "d"}, "'of' does not name 'd'"),
        ({"law": "b"}, "no route leads to this member"),
    ],
)
def test_a_route_or_member_that_would_do_nothing_is_refused(project, routes, message):
    with pytest.raises(evalrun.UsageError, match=message):
        evalrun.run(evalfile(project, [["law"], ["math"]], routes=routes))
