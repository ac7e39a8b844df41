"""The project that the server answers for."""

from pathlib import Path

from msgspec import Struct

from evalrun.api.workspace import Workspace


class Project(Struct, frozen=True):
    evalfile: Path | None
    db: Path

    def open(self) -> Workspace:
        """A workspace for one request: each thread needs its own connection."""
        return Workspace(self.evalfile, self.db)
