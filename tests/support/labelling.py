"""A project with a lenient check to measure. Its labels follow from a rule, not from people."""

import csv
import json

import evalrun


def answered(project, answers, **evalfile):
    """Run the check `good` on these answers: it passes all that do not say "rude"."""
    rows = [{"id": f"c{n}", "input": f"question {n}", "said": a} for n, a in enumerate(answers)]
    project.write("cases.json", rows)
    target = {"provider": "recorded", "output": "{{ said }}"}
    suite = {"cases": "cases.json", "expect": [{"name": "good", "not": {"contains": "rude"}}]}
    project.evalfile({"targets": {"bot": target}, "suites": {"s": suite}, **evalfile})
    return evalrun.run(project.folder)


def mixed(count, tail=""):
    """Six in ten are right. The check passes eight."""
    kinds = ["right"] * 6 + ["wrong"] * 2 + ["rude"] * 2
    return [f"This is the {kinds[n % 10]} answer to question {n}{tail}" for n in range(count)]


def truth(row):
    return "pass" if "right" in row["output"] else "fail"


def read_sheet(path):
    csv.field_size_limit(1 << 24)
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def save_sheet(path, rows, encoding="utf-8-sig", **dialect):
    with path.open("w", encoding=encoding, errors="replace", newline="") as file:
        writer = csv.DictWriter(file, rows[0], **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return path


def kept(project):
    text = (project.folder / "evalrun.labels.jsonl").read_text("utf-8")
    return [json.loads(line) for line in text.splitlines()]
