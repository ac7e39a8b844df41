import shutil
import subprocess

import pytest
import yaml

from tests.reports.shell import shell
from tests.support.project import REPOSITORY

RECIPES = REPOSITORY / "examples" / "ci"
EVALFILE = """
    targets:
      app: echo
    suites:
      steady: {cases: steady.csv, expect: [{exact: "{{ want }}"}]}
      edited: {cases: edited.csv, expect: [{exact: "{{ want }}"}]}
"""
COMMIT = "git add . && git -c user.name=t -c user.email=t@example.com commit -qm change"


def jobs(name):
    return yaml.safe_load((RECIPES / name).read_text("utf-8"))


def evalrun_steps(job):
    return [step["run"] for step in job["steps"] if step.get("run", "").startswith("evalrun ")]


@pytest.fixture
def shop(project):
    project.evalfile(EVALFILE)
    project.write("steady.csv", "id,input,want\n" + "".join(f"c{n},{n},{n}\n" for n in range(8)))
    project.write("edited.csv", "id,input,want\none,a,a\n")
    return project


@pytest.fixture
def pull_request(shop):
    """The last commit adds a failing case to one suite."""
    shell(f"git init -q && {COMMIT} && git update-ref refs/remotes/origin/main HEAD", shop.folder)
    shop.write("edited.csv", "id,input,want\none,a,a\ntwo,a,b\n")
    shell(COMMIT, shop.folder)
    return shop.folder


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not on PATH")
def test_the_workflows_pass_actionlint():
    workflows = sorted(RECIPES.glob("github-*.yml"))
    ran = subprocess.run(["actionlint", *workflows], capture_output=True, text=True)
    assert (len(workflows), ran.returncode, ran.stdout) == (2, 0, "")


@pytest.mark.parametrize(("base", "skips"), [("origin/main", True), ("", False)])
def test_the_github_recipe_skips_untouched_suites_only_in_a_pull_request(pull_request, base, skips):
    (check,) = evalrun_steps(jobs("github-actions.yml")["jobs"]["evals"])
    ran = shell(check, pull_request, BASE=base)
    assert (ran.returncode, "Skipped steady" in ran.stdout) == (1, skips), ran.stderr
    assert all((pull_request / f"evalrun.{kind}").stat().st_size for kind in ("xml", "md", "html"))


def test_the_gitlab_recipe_writes_the_artifacts_that_it_names(pull_request):
    job = jobs("gitlab-ci.yml")["evals"]
    base = shell("git rev-parse HEAD~1", pull_request).stdout.strip()
    ran = shell(job["script"][-1], pull_request, CI_MERGE_REQUEST_DIFF_BASE_SHA=base)
    assert (ran.returncode, "Skipped steady" in ran.stdout) == (1, True), ran.stderr
    for name in (*job["artifacts"]["paths"], job["artifacts"]["reports"]["junit"]):
        assert (pull_request / name).stat().st_size


def test_the_shard_recipe_is_green_only_with_every_shard(shop):
    shell(f"git init -q && {COMMIT} && git update-ref refs/remotes/origin/main HEAD", shop.folder)
    workflow = jobs("github-actions-shards.yml")["jobs"]
    answer, gate = ("\n".join(evalrun_steps(workflow[job])) for job in ("shard", "evals"))
    for shard in "12":
        ran = shell(answer, shop.folder, SHARD=shard, SHARDS="2", EVALRUN_DB=f"{shard}.db")
        assert ran.returncode == 0, ran.stderr
    assert shell(gate, shop.folder, BASE="main", EVALRUN_DB="whole.db").returncode == 0
    (shop.folder / "shard-2.jsonl").unlink()
    assert shell(gate, shop.folder, BASE="main", EVALRUN_DB="half.db").returncode in (2, 3)
