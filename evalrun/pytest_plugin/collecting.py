"""Evalfiles as pytest files, and their gates as tests."""

from functools import cached_property
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from msgspec.structs import replace

from evalrun.core.codec import digest
from evalrun.core.errors import RunFailed
from evalrun.core.text import printable
from evalrun.pytest_plugin.process import GateTest, Job, carry_out_once


class Collection:
    """The hooks that are registered only when evalfiles are asked for."""

    def __init__(self) -> None:
        self._found_any = False

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> "Evalfile | None":
        if not any(file_path.match(each) for each in parent.config.getini("evalrun_files")):
            return None
        return Evalfile.from_parent(parent, path=file_path)

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        # pytest also offers the files beside those it was given, and then drops them.
        self._found_any |= isinstance(collector, Evalfile)

    def pytest_collection_modifyitems(self, config: pytest.Config) -> None:
        """Gates that were asked for and not found must not leave the run green."""
        picked_by_hand = config.args_source is config.ArgsSource.ARGS
        if self._found_any or (picked_by_hand and not config.getoption("evalrun")):
            return
        problem = (
            f"no evalfile was found in {', '.join(config.args)}: "
            "name it on the command line, or add it to testpaths"
        )
        report = pytest.CollectReport("evalrun", "failed", problem, [])
        config.hook.pytest_collectreport(report=report)

    @pytest.fixture
    def _evalrun_gate(
        self, request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory
    ) -> GateTest:
        """No verdict is an error in set-up, which pytest counts apart from failures."""
        shared = tmp_path_factory.getbasetemp()
        if hasattr(request.config, "workerinput"):  # Each xdist worker has a folder within it.
            shared = shared.parent
        try:
            gate: GateTest = request.node.getparent(Evalfile).judged(request.node.gate, shared)
        except RunFailed as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        if gate.status == "undecided":
            pytest.fail(gate.story, pytrace=False)
        return gate


class Evalfile(pytest.File):
    def collect(self) -> list["Group | GateItem"]:
        with TemporaryDirectory() as folder:
            try:
                self._listed = self._carry_out(self._job, Path(folder))
            except RunFailed as error:
                raise self.CollectError(str(error)) from None
        return _grouped(self, self._listed, ["suite", "target"])

    def judged(self, gate: GateTest, shared: Path) -> GateTest:
        folder = shared / f"evalrun-{digest(str(self.path))}"
        folder.mkdir(exist_ok=True)
        judged = {each.key: each for each in self._carry_out(self._job_for_selected_gates, folder)}
        if gate.key not in judged or judged.keys() - {each.key for each in self._listed}:
            raise RunFailed(f"the gates of {self.path.name} have changed since they were collected")
        return judged[gate.key]

    @property
    def _job(self) -> Job:
        return Job(
            evalfile=str(self.path),
            baseline=self.config.getoption("evalrun_baseline"),
            against=self.config.getoption("evalrun_against"),
            budget=self.config.getoption("evalrun_budget"),
            cache=self.config.getoption("evalrun_cache"),
        )

    @cached_property
    def _job_for_selected_gates(self) -> Job:
        """Suites and targets with no selected gate are not paid for."""
        selected = [
            item.gate
            for item in self.session.items
            if isinstance(item, GateItem) and item.path == self.path
        ]
        return replace(
            self._job,
            run=True,
            suites=_narrowed({g.suite for g in self._listed}, {g.suite for g in selected}),
            targets=_narrowed({g.target for g in self._listed}, {g.target for g in selected}),
        )

    def _carry_out(self, job: Job, folder: Path) -> list[GateTest]:
        return carry_out_once(job, folder, self.config.invocation_params.dir)


class Group(pytest.Collector):
    """A suite, or one of its targets."""

    gates: list[GateTest]
    levels: list[str]

    def collect(self) -> list["Group | GateItem"]:
        return _grouped(self, self.gates, self.levels)


class GateItem(pytest.Function):
    """A function, so that autouse fixtures can start the service that is tested."""

    gate: GateTest

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, max(0, self.gate.line - 1), self.nodeid.partition("::")[2]


def _grouped(
    parent: pytest.Collector, gates: list[GateTest], levels: list[str]
) -> list[Group | GateItem]:
    nodes: list[Group | GateItem] = []
    if levels:
        for name, members in groupby(gates, attrgetter(levels[0])):
            group = Group.from_parent(parent, name=_id_part(name))
            group.gates, group.levels = list(members), levels[1:]
            nodes.append(group)
        return nodes
    for gate in gates:
        item = GateItem.from_parent(parent, name=_id_part(gate.name), callobj=_test_gate)
        item.gate = gate
        item.add_marker("evalrun")
        nodes.append(item)
    return nodes


def _id_part(name: str) -> str:
    """Brackets and double colons have a meaning in test ids."""
    return printable(name).replace("[", "(").replace("]", ")").replace("::", ": :")


def _test_gate(_evalrun_gate: GateTest) -> None:
    if _evalrun_gate.status == "skipped":
        pytest.skip(_evalrun_gate.story)
    if _evalrun_gate.status != "pass":
        pytest.fail(_evalrun_gate.story, pytrace=False)


def _narrowed(every: set[str], selected: set[str]) -> tuple[str, ...]:
    """No filter at all where none is needed, so that the stored run is a whole one."""
    return () if selected == every else tuple(sorted(selected))
