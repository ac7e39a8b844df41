"""How the time to read a case file grows: python -m tests.benchmarks.case_files"""

import csv
import io
import json
import tempfile
import time
from pathlib import Path

import msgspec
from tabulate import tabulate

from evalrun.datasets import read_rows
from tests.datasets.saving import parquet, workbook

SMALL, LARGE = 10_000, 100_000
QUESTION = "A shop sold {} pairs of shoes on Monday, and twice as many on Tuesday. How many in all?"


def saved(suffix, count):
    rows = [
        {"id": f"case-{n}", "question": QUESTION.format(n), "answer": 3 * n, "tags": "sums"}
        for n in range(count)
    ]
    table = [list(rows[0]), *(list(row.values()) for row in rows)]
    if suffix == "xlsx":
        return workbook(Cases=table)
    if suffix == "parquet":
        return parquet({name: [row[name] for row in rows] for name in rows[0]})
    if suffix == "json":
        return json.dumps({"cases": rows}, indent=1).encode()
    if suffix == "jsonl":
        return "\n".join(map(json.dumps, rows)).encode()
    file = io.StringIO()
    csv.writer(file, delimiter="," if suffix == "csv" else "\t").writerows(table)
    return file.getvalue().encode()


def with_evalrun(path):
    return sum(1 for _ in read_rows(path, wanted=frozenset({"question", "answer"})))


def with_bare_msgspec(path):
    decode = msgspec.json.Decoder().decode
    with path.open("rb") as file:
        return sum(1 for line in file if decode(line))


def cpu_seconds(read, path, count):
    times = []
    for _ in range(3):
        start = time.process_time()
        assert read(path) == count
        times.append(time.process_time() - start)
    return min(times)


def main():
    formats = ["csv", "tsv", "jsonl", "json", "parquet", "xlsx"]
    readers = [(suffix, suffix, with_evalrun) for suffix in formats]
    table = []
    with tempfile.TemporaryDirectory() as folder:
        for name, suffix, read in [*readers, ("jsonl, bare msgspec", "jsonl", with_bare_msgspec)]:
            path, times = Path(folder, f"cases.{suffix}"), []
            for count in (SMALL, LARGE):
                path.write_bytes(saved(suffix, count))
                times.append(cpu_seconds(read, path, count))
            table.append([name, *times, times[1] / times[0]])
    headers = ["format", f"{SMALL:,} rows (s)", f"{LARGE:,} rows (s)", "ratio (10 is linear)"]
    print(tabulate(table, headers, floatfmt=("", ".3f", ".3f", ".1f")))


if __name__ == "__main__":
    main()
