"""How the time to import a promptfoo project grows with its tests, in each format."""

import csv
import json
import tempfile
import time
from pathlib import Path

import yaml

from evalrun.compat.promptfoo.project import import_promptfoo

SIZES = (1_250, 5_000)
CONFIG = {
    "prompts": [
        "Answer: {{question}}",
        "{% if topic %}On {{ topic | upper }}: {% endif %}{{question}}",
    ],
    "providers": ["openai:gpt-4o-mini", "echo"],
    "defaultTest": {"assert": [{"type": "not-icontains", "value": "I know nothing of {{topic}}"}]},
}


def write_tests(path, count):
    rows = [{"question": f"What is {n} + {n}?", "topic": f"sums {n % 9}"} for n in range(count)]
    checks = [[("contains", str(2 * n)), ("regex", rf"\b{2 * n}\b")] for n in range(count)]
    tests = [
        {"vars": row, "assert": [{"type": kind, "value": value} for kind, value in own]}
        for row, own in zip(rows, checks, strict=True)
    ]
    with path.open("w", encoding="utf-8", newline="") as file:
        if path.suffix == ".csv":
            table = csv.writer(file)
            table.writerow([*rows[0], "__expected1", "__expected2"])
            for row, own in zip(rows, checks, strict=True):
                table.writerow([*row.values(), *map(":".join, own)])
        elif path.suffix == ".jsonl":
            file.writelines(json.dumps(test) + "\n" for test in tests)
        else:
            yaml.dump(tests, file, Dumper=getattr(yaml, "CSafeDumper", yaml.SafeDumper))


def cpu_seconds(suffix, count):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_tests(folder / f"tests{suffix}", count)
        (folder / "promptfooconfig.json").write_text(
            json.dumps({**CONFIG, "tests": f"tests{suffix}"})
        )
        start = time.process_time()
        assert import_promptfoo(folder, folder).cases == count
        return time.process_time() - start


if __name__ == "__main__":
    cpu_seconds(".csv", 10)  # Imports the libraries.
    for suffix in (".yaml", ".jsonl", ".csv"):
        times = {count: cpu_seconds(suffix, count) for count in SIZES}
        shown = ", ".join(f"{count:,} tests {seconds:.2f} s" for count, seconds in times.items())
        growth = times[SIZES[-1]] / times[SIZES[-2]] / (SIZES[-1] / SIZES[-2])
        print(f"{suffix:7}{shown}; {growth:.2f} times linear")
