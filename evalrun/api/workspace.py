"""A project as commands see it: its evalfile, its store, and the runs that a REF can name."""

import math
import os
import sys
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from evalrun.api.signals import interruptible
from evalrun.api.signals import run_blocking as run_blocking
from evalrun.core.calls import Answer
from evalrun.core.errors import StoreError, UsageError, did_you_mean, shown_path
from evalrun.core.files import find_evalfile
from evalrun.core.plan import OldVersion, Plan, Selection
from evalrun.core.results import RunRows
from evalrun.store import Store, StoredRun, baseline_file

if TYPE_CHECKING:
    from evalrun.workers import Pool

Location = str | os.PathLike[str]

_LAST_DESCRIPTOR = 1023  # Under the usual limit on open files.

# Suites from `register_suite`, which last as long as the process.
registered_suites: dict[str, dict[str, Any]] = {}


class Workspace:
    """Use it with `with`. `evalfile` is a file or folder; by default, the nearest one upward."""

    def __init__(self, evalfile: Location | None = None, db: Location | None = None) -> None:
        self.evalfile = find_evalfile(None if evalfile is None else Path(evalfile))
        self.root = self.evalfile.parent if self.evalfile else Path.cwd()
        given = db or os.environ.get("EVALRUN_DB")
        self.db = Path(given).absolute() if given else self.root / ".evalrun" / "runs.db"
        # What a suggested command must repeat to reach this same project.
        self.flags = [
            *(("-f", os.fspath(evalfile)) if evalfile else ()),
            *(("--db", os.fspath(db)) if db else ()),
        ]
        self.launched = ""  # The id of the run that was last started here.
        self._exports: dict[Path, Path] = {}  # The file behind each scratch store.
        self._open = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()

    @property
    def store(self) -> Store:
        """The store for reading. Where there is none yet, it is empty and nothing is created."""
        return self.writable_store if "writable_store" in vars(self) else self._store_as_found

    @cached_property
    def writable_store(self) -> Store:
        return self._open.enter_context(Store(self.db, write=True))

    @cached_property
    def _store_as_found(self) -> Store:
        return self._open.enter_context(Store(self.db))

    @cached_property
    def workers(self) -> "Pool":
        """The processes of the project's code, which end with the `with` block."""
        from evalrun.workers import Pool

        _make_room_for_sockets()
        pool = self._open.enter_context(closing(Pool()))
        with suppress(OSError):
            # An interpreter takes about as long to start as the evalfile's readers take to load.
            text = self.evalfile.read_bytes() if self.evalfile else b""
            if b".py:" in text and b"\npython:" not in b"\n" + text:
                pool.warm_up()
        return pool

    def plan(
        self,
        selection: Selection,
        *,
        calling: bool | Literal["judges"] = True,
        gating: bool = False,
        offline: bool = False,
        cache: bool = False,
    ) -> Plan:
        """`calling`: whose variables must be set. Raises UsageError with every mistake."""
        self.workers.activate()
        from evalrun import datasets
        from evalrun.config import load

        datasets.offline.set(offline)  # It holds for an old version's cases too, read later.
        self.workers.offline = offline
        # An app that is imported only to be looked at should buy nothing that is stored.
        replays = offline or cache or calling is not True
        self.workers.recall = self._recall if replays else lambda key: None
        written: Collection[str] = ()
        if selection.changed:
            from evalrun.api.reuse import written_lately

            written = written_lately(self.store)
        with interruptible():
            return load(
                self.evalfile,
                selection,
                stored=self._stored_suites(selection),
                calling=calling,
                gating=gating,
                written=written,
            )

    def _recall(self, key: str) -> Answer | None:
        """An earlier run's answer, of any age. Any thread may ask."""
        from evalrun.store.journal import LooseJournal

        with suppress(StoreError), closing(LooseJournal(self.db)) as journal:
            return journal.recall(key, math.inf) if self.db.exists() else None
        return None

    @contextmanager
    def old_version(
        self, plan: Plan, revision: str, notify: Callable[[str], None], *, calling: bool
    ) -> Iterator[OldVersion]:
        """What --against GITREF asks beside `plan`. Raises UsageError and RunFailed."""
        from evalrun.config.old_version import old_version

        stored = self._stored_suites(plan.selection)
        with ExitStack() as stack:
            with interruptible():
                old = stack.enter_context(
                    old_version(plan, revision, notify, stored, calling=calling)
                )
            yield old

    def _stored_suites(self, selection: Selection) -> Mapping[str, dict[str, Any]]:
        from collections import ChainMap

        kept: Any = self.store.suites if selection.suites else {}
        return ChainMap(registered_suites, kept)

    def find_run(self, ref: str) -> StoredRun:
        """A stored or exported run. With REF@target, its other targets are left out."""
        rows, target = self.find_rows(ref)
        if not isinstance(rows, StoredRun):
            hint = "a baseline can be given to `diff` and to `check --baseline`"
            raise UsageError(f"{ref} is a baseline, which holds no answers", hint=hint)
        return rows.only(target) if target else rows

    def find_rows(self, ref: str) -> tuple[RunRows, str | None]:
        """What a REF names, which may also be a baseline file, and the target that it picks."""
        found, target = self.locate(ref)
        if isinstance(found, Path):
            from evalrun.gates.baselines import BaselineRows

            rows: RunRows = BaselineRows(baseline_file.read(found))
        else:
            rows = found
        names = [each.name for each in rows.run.targets]
        if target and target not in names:
            message = f"{ref.removesuffix('@' + target)} has no target '{target}'"
            raise UsageError(message, hint=did_you_mean(target, names))
        return rows, target

    def locate(self, ref: str) -> tuple[StoredRun | Path, str | None]:
        """The run, or the path of the baseline file, that a REF names; and its target."""
        # Labels, files and target names may hold an @ themselves.
        cuts = [len(ref), *(at for at, letter in enumerate(ref) if letter == "@")]
        for cut in cuts:
            name, target = ref[:cut], ref[cut + 1 :] or None
            if run := self.store.find(name):
                return run, target
            if os.path.isfile(name):  # noqa: PTH113 - Path.is_file raises on too long a name.
                path = Path(name).absolute()
                return (path if baseline_file.is_baseline(path) else self._exported(path)), target
        name = ref[: cuts[-1]]
        if Path(name).suffix in (".json", ".jsonl"):
            raise UsageError(f"there is no file {shown_path(name)}")
        return self.store.get(name), None

    def kept(self, stored: StoredRun) -> StoredRun:
        """The run in the project's own store, where answers bought for it will last."""
        if stored.path not in self._exports:
            return stored
        from evalrun.engine.merging import restore

        if not self.writable_store.find(stored.run.id):
            restore(self._exports[stored.path], self.db)
        own = self.store.get(stored.run.id)
        if own.run.finished != stored.run.finished:  # It was resumed after the export.
            return stored
        return own.only(stored.picked) if stored.picked else own

    def _exported(self, path: Path) -> StoredRun:
        from tempfile import TemporaryDirectory

        from evalrun.engine.merging import restore

        scratch = Path(self._open.enter_context(TemporaryDirectory())) / "runs.db"
        run_id = restore(path, scratch)
        self._exports[scratch] = path
        return self._open.enter_context(Store(scratch)).get(run_id)


def _make_room_for_sockets() -> None:
    """Grow the table of open files while that is free, which is until a second thread starts.

    Later, Linux stalls for some 10 ms each time that it doubles, and so do all calls in flight.
    """
    if sys.platform == "linux" and threading.active_count() == 1:
        import fcntl

        with suppress(OSError), Path(os.devnull).open("rb") as file:
            os.close(fcntl.fcntl(file, fcntl.F_DUPFD_CLOEXEC, _LAST_DESCRIPTOR))
