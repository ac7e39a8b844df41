"""Choosing on public data, through the installed command and with no Python in the project."""

import pytest
import yaml

from tests.support.project import SHARED

# Dollars for a million tokens in and out, assumed; a token is taken to be four characters.
PRICES = {"llama8": (0.1, 0.1), "llama70": (0.6, 0.6), "flash": (0.075, 0.3), "pro": (1.25, 5)}


def public(name):
    if not (path := SHARED / "data" / name).is_file():
        pytest.skip(f"../shared/data/{name} is absent")
    return str(path)


def test_tau_bench_gives_its_published_pass_all_k(project):
    trials = {"file": public("tau-airline/trials.jsonl"), "repeats_of": "task_id"}
    limits = [{"min_pass_all_k": {"k": 3, "rate": rate}} for rate in ("22%", "23%")]
    project.evalfile(
        {
            "targets": {"agent": {"provider": "recorded", "output": "{{ reward }}"}},
            "suites": {"airline": {"cases": trials, "expect": [{"number": 1}]}},
            "thresholds": [*limits, {"min_pass_at_k": {"k": 4, "rate": 0.72}}],
        }
    )
    report = project.json("check")
    by_k = [(each["k"], round(each["pass_all_k"], 3)) for each in report["scores"][0]["by_k"]]
    assert by_k == [(1, 0.42), (2, 0.273), (3, 0.22), (4, 0.2)]
    assert [(g["k"], g["status"]) for g in report["gates"]] == [
        (3, "pass"),
        (3, "fail"),
        (4, "pass"),
    ]


def test_on_mmlu_pro_a_combo_saves_a_fifth_and_runs_as_promised(project):
    tokens = (
        "{{ {'input': (question ~ options) | length // 4, 'output': NAME.output | length // 4} }}"
    )
    targets = {
        name: {
            "provider": "recorded",
            "output": f"{{{{ {name}.output }}}}",
            "usage": tokens.replace("NAME", name),
            "price": {"input": price[0], "output": price[1]},
        }
        for name, price in PRICES.items()
    }
    suite = {"cases": public("mmlu-pro/answers.jsonl"), "expect": [{"choice": "{{ answer }}"}]}
    project.evalfile({"targets": targets, "suites": {"s": suite}})
    pro = project.json("run")["scores"][-1]
    [found] = project.json("frontier", "--within", "2%", "--of", "pro")["frontiers"]
    choice = found["choice"]
    assert choice["saving"] >= 0.2 and choice["delta"] >= -0.02

    routing = next(point for point in found["points"] if point["kind"] == "by-tag")
    targets |= yaml.safe_load(found["yaml"])["targets"] | {"routed": routing["target"]}
    project.evalfile({"targets": targets, "suites": {"s": suite}})
    chosen, routed = project.json("run", "--target", "chosen", "--target", "routed")["scores"]
    assert choice["interval"][0] < chosen["pass_rate"] - pro["pass_rate"] < choice["interval"][1]
    assert 1 - chosen["cost"] / pro["cost"] == pytest.approx(choice["saving"], abs=0.03)
    assert routed["passed"] == routing["overall"]["passed"]
    assert routed["cost"] == pytest.approx(routing["overall"]["cost"] * routed["total"])
