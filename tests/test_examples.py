"""The examples do what their READMEs say, run from a copy."""

import re
import shlex
import shutil

import pytest

from tests.support.node import needs_tsx
from tests.support.project import REPOSITORY
from tests.support.sandbox import no_docker, sandboxed  # noqa: F401


def copy(example, project):
    litter = shutil.ignore_patterns(".evalrun", "__pycache__", ".env")
    source = REPOSITORY / "examples" / example
    shutil.copytree(source, project.folder, ignore=litter, dirs_exist_ok=True)


def follow_readme(example, project, env=None):
    """Run each command of the `sh` blocks. It exits 0 unless its comment says "exits N"."""
    copy(example, project)
    readme = (project.folder / "README.md").read_text(encoding="utf-8")
    printed = {}
    for line in "".join(re.findall(r"```sh\n(.*?)```", readme, re.DOTALL)).splitlines():
        words = shlex.split(line, comments=True)
        if words[0] == "git":
            project.git(*words[1:])
            continue
        start = words.index("evalrun")
        variables = dict(word.split("=") for word in words[:start])
        ran = project.run(*words[start + 1 :], env={**(env or {}), **variables})
        promised = re.search(r"# exits (\d)", line)
        assert ran.code == (int(promised[1]) if promised else 0), f"{line}\n{ran.out}{ran.err}"
        printed[" ".join(words)] = ran.out
    assert printed
    return printed


def statuses(project):
    return {result["case"]: result["status"] for result in project.json("results", "latest")}


def failures(project):
    return {case for case, status in statuses(project).items() if status != "pass"}


def edit(project, name, old, new):
    text = (project.folder / name).read_text(encoding="utf-8")
    assert old in text
    project.write(name, text.replace(old, new).encode())


def test_quickstart_catches_and_explains_the_regression(project):
    copy("quickstart", project)
    project.commit()
    printed = follow_readme("quickstart", project)
    diff = printed["evalrun diff latest~1 latest"]
    for shown in ("membership", "Club membership is free", "Shipping costs", "personal-data"):
        assert shown in diff
    assert failures(project) == set()


def test_quickstart_baseline_covers_every_case(project):
    copy("quickstart", project)
    [pair] = project.json("check")["scores"]
    [diff] = project.json("diff", "evalrun.baseline.json", "latest")["pairs"]
    assert (diff["paired"], diff["changed"], diff["added"]) == (pair["total"], 0, 0)


def test_rag_scores_each_stage_and_notices_a_stale_handbook(project):
    printed = follow_readme("rag", project)
    assert failures(project) == set()
    for check in ("retrieved", "answered", "cited", "grounded"):
        assert check in printed["evalrun check"]

    edit(project, "handbook/expenses.md", " euros", " dollars")
    edit(project, "handbook/leave.md", "28 days", "25 days")
    assert project.run("check").code == 1
    assert failures(project) == {"hotel", "holiday"}


def test_agent_fails_once_it_refunds_before_delivery(project):
    follow_readme("agent", project)

    edit(project, "agent.py", '!= "delivered"', '== "lost"')
    assert project.run("check").code == 1
    assert failures(project) == {"no-refund-before-delivery"}


def test_extraction_holds_with_its_one_known_failure(project):
    follow_readme("extraction", project)
    assert failures(project) == {"currency-code"}
    assert len(statuses(project)) == 7


@pytest.mark.usefixtures("sandboxed")
def test_code_fails_a_wrong_answer_and_one_that_exits(project):
    follow_readme("code", project, no_docker(project))
    assert failures(project) == {"slug", "last-four"}


def test_retrieval_tells_the_two_searches_apart(project):
    follow_readme("retrieval", project)
    assert failures(project) == {"locked-out", "receipt", "money-back", "backup"}


@needs_tsx
def test_typescript_catches_an_order_shown_to_another_customer(project):
    follow_readme("typescript", project)
    edit(project, "src/app.ts", "order?.owner === customer", "order")
    assert project.run("check").code == 1
    assert failures(project) == {"anothers-order"}


def test_classification_fails_on_its_rare_class_alone_and_sweeps_its_settings(project):
    _, forgetful, sweep = follow_readme("classification", project).values()
    assert "Gate held: tickets on triage, min_pass_rate" in forgetful
    manual = (REPOSITORY / "docs/choosing-a-model.md").read_text("utf-8")
    for start, printed in (("suite    target  class", forgetful), ("tickets on the 12", sweep)):
        shown = re.split(r"\.\.\.|```", manual[manual.index(start) :])[0]
        assert shown in printed
    [found] = project.json("get", "latest")["sweeps"]
    assert [factor["name"] for factor in found["factors"] if factor["matters"]] == [
        "params.letters"
    ]
    assert "params.letters matters" in project.run("get", "latest", "--format", "markdown").out


def test_local_model_is_valid_without_a_server(project):
    copy("local-model", project)
    assert project.json("run", "--dry-run")["calls"] == 4


@pytest.mark.live
def test_local_model_answers_and_calls_a_tool(project, live_url):
    follow_readme("local-model", project, env={"LOCAL_URL": live_url})
    results = statuses(project)
    assert results["weather"] == "pass"
    assert "error" not in results.values()


def test_labels_prints_what_the_manual_shows(project):
    printed = "".join(follow_readme("labels", project).values()).splitlines()
    page = (REPOSITORY / "docs/labels.md").read_text(encoding="utf-8")
    shown = "".join(re.findall(r"```console\n(.*?)```", page, re.DOTALL)).splitlines()
    assert len(shown) > 20
    assert [line for line in shown if line[0] not in "$." and line not in printed] == []
    # The sheet that was filled in is the one that is written today.
    written, filled = (
        [
            line.rpartition(",")[2]
            for line in (project.folder / name).read_text("utf-8").splitlines()
        ]
        for name in ("sheet.csv", "filled.csv")
    )
    assert written == filled
