"""The run store: one SQLite file, and the files that carry runs and baselines elsewhere."""

from evalrun.store.reader import StoredRun
from evalrun.store.runs import RunEntry, Store
from evalrun.store.writer import RunWriter

__all__ = ["RunEntry", "RunWriter", "Store", "StoredRun"]
