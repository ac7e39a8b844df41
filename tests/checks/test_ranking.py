from math import log2

import pytest

from evalrun.core.calls import Answer
from tests.checks.support import check, refusal, shared_rows
from tests.support.project import SHARED


@pytest.mark.parametrize(
    ("options", "score"),
    [
        ({}, 2 / 3),
        ({"k": 2}, 1 / 3),
        ({"k": 1}, 0),
        ({"metric": "precision"}, 2 / 4),
        ({"metric": "precision", "k": 10}, 2 / 10),
        ({"metric": "mrr"}, 1 / 2),
        ({"metric": "map"}, (1 / 2 + 2 / 4) / 3),
        ({"metric": "ndcg"}, (1 / log2(3) + 1 / log2(5)) / (1 + 1 / log2(3) + 1 / 2)),
    ],
)
def test_an_id_that_comes_again_gains_nothing(options, score):
    result = check({"ranking": ["a", "b", "c"], **options}, '["x", "a", "a", "b"]')
    assert (result.score, result.status) == (pytest.approx(score), "pass" if score else "fail")


def test_grades_weigh_ndcg_and_min_decides():
    written = {"ranking": {"a": 3, "b": 1, "x": 0}, "metric": "ndcg", "min": 0.9}
    assert check(written, "a, b, x").status == "pass"
    result = check(written, "b, a")
    assert result.status == "fail"
    assert result.score == pytest.approx((1 + 3 / log2(3)) / (3 + 1 / log2(3)))


@pytest.mark.parametrize(
    "answer",
    [
        "[12, 7]",
        '```json\n["12", "7"]\n```',
        '[{"id": 12, "score": 0.9}, {"id": "7"}]',
        "['12', '7']",
        "12, 7",
        "1. 12\r\n2. 7\r\n",
        "- 12\n- 7",
    ],
)
def test_a_list_is_read_as_it_is_usually_written(answer):
    assert check({"ranking": '["7"]', "metric": "mrr"}, answer).score == 0.5


def test_a_field_may_hold_the_ids():
    answer = Answer(text="Yes.", context=("x", "a"), metadata={"ids": ["x", "y", "z", "a"]})
    written = {"ranking": "a", "metric": "mrr"}
    assert check({**written, "field": "context"}, answer).score == 0.5
    assert check({**written, "field": "metadata", "extract": {"json": "ids"}}, answer).score == 0.25
    assert check({**written, "field": "context"}, "Yes.").status == "error"


@pytest.mark.parametrize("answer", ['{"ids": ["a"]}', '["a", "b', "[[1]]"])
def test_what_is_no_list_fails_under_not_too(answer):
    assert check({"not": {"ranking": ["z"]}}, answer).status == "fail"


@pytest.mark.parametrize(
    "ids", [[], "", "[]", {"a": 0}, {"a": "high"}, [["a"]], "Doe, J. R", "a|b", "1,205"]
)
def test_ids_that_are_missing_or_doubtful_are_refused(ids):
    assert "'ranking'" in refusal({"ranking": ids})


@pytest.mark.parametrize("cell", ["a, 3.10", "a,3.10,", "a; 3.10", "a\r\n3.10", "['a', '3.10']"])
def test_ids_may_stand_in_a_cell_as_people_type_them(cell):
    assert check({"ranking": cell}, "3.10, x").score == 0.5


def test_trec_gives_the_figures_of_trec_eval(project):
    assert len(list(shared_rows("trec/topics.jsonl"))) == 3
    published = {"mrr": 0.4064, "ndcg@10": 0.3016, "map": 0.1785}
    published |= {"precision@10": 0.3, "recall@100": 0.498}
    suites = {}
    for name in published:
        metric, _, k = name.partition("@")
        suites[metric] = {
            "cases": str(SHARED / "data/trec/topics.jsonl"),
            "prompt": "{{ id }}",
            "expect": [
                {"ranking": "{{ relevant }}", "metric": metric} | ({"k": int(k)} if k else {})
            ],
        }
    targets = {"run": {"provider": "recorded", "output": "{{ ranked }}"}}
    project.evalfile({"targets": targets, "suites": suites})
    scores = {each["suite"]: round(each["score"], 4) for each in project.json("run")["scores"]}
    assert scores == {name.partition("@")[0]: value for name, value in published.items()}
