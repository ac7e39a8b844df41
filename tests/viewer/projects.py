"""Two projects whose runs hold all that the viewer has to show."""

from evalrun.api.labelling import answer_key
from evalrun.api.workspace import Workspace
from evalrun.store import labels_file

LONG = " ".join(f"clause{n % 50} applies" for n in range(2500))
MIXED = "שלום, הנה הקוד:\n```python\ndef f(x):\n    return g(x[0])\n```\nIn Arabic:\nمرحبا بالعالم!"
MANY_TARGETS = 8

# It answers a word once there is a file of that name.
WAITING_APP = """
    import pathlib, time

    def answer(word):
        while not pathlib.Path(word).exists():
            time.sleep(0.02)
        return f"<script>{word}</script>"
"""

_SHOP = """
    import time

    BROKEN = False

    def agent(question):
        order = "A1" if not BROKEN else "A7"
        calls = [{"name": "find_user", "arguments": {}, "result": "ada"}]
        calls += [{"name": "look_up", "arguments": {"order": order}, "result": "sent"}]
        calls += [{"name": "refund", "arguments": {"order": order}, "result": "paid"}] * BROKEN
        return {"output": "Refunded." if BROKEN else "It is on its way.", "tool_calls": calls}

    def chat(question):
        return f"You said {question}."

    def texts(question):
        if question == "slow":
            time.sleep(0.35)
        if question == "empty":
            return {"output": "", "metadata": {"region": "eu"}}
        return {
            "long": LONG + (" for 14 days." if BROKEN else " for 30 days."),
            "mixed": MIXED,
            "spaced": "one  two" if BROKEN else "one two",
        }.get(question, "Fine, whatever.")

    def down(n):
        raise RuntimeError("HTTP 401: bad key" if int(n) < 3 else f"HTTP 503: busy, req_{n}f3a9c1")

    def judge(prompt):
        return '{"reason": "It reads as curt.", "pass": false}'
"""

_MODELS = """
    TEAMS = ["billing", "fraud", "shipping"]

    def triage(n, params):
        n, wrong = int(n), params["size"] == "small" and int(n) % 4 == 0
        tokens = 100 * params["shots"] * (1 if params["size"] == "small" else 9)
        return {"output": TEAMS[(n + wrong) % 3], "usage": {"input": tokens, "output": 0}}
"""


def shop(project):
    """A branch that breaks an agent, checked against its last commit. It wrote shop.html."""
    app = project.write("shop.py", _SHOP)
    app.write_text(f"LONG, MIXED = {LONG!r}, {MIXED!r}\n{app.read_text('utf-8')}", "utf-8")
    turns = [
        {"input": word, "expect": [{"contains": "third"}]} for word in ("first", "second", "third")
    ]
    tone = {"judge": "Is warm.", "name": "warmth", "gate": False}
    cases = {
        "agent": [
            {"id": "order", "input": "Where is A1?", "expect": [{"not": {"tool_called": "refund"}}]}
        ],
        "chat": [{"id": "talk", "turns": turns}],
        "texts": [
            {"id": "long", "input": "long", "expect": [{"exact": LONG + " for 30 days."}]},
            {"id": "spaced", "input": "spaced", "expect": [{"exact": "one two"}]},
            {"id": "mixed", "input": "mixed", "expect": [{"contains": "def"}]},
            {
                "id": "empty",
                "input": "empty",
                "expect": [{"contains": "x"}],
                "known_failure": "mute",
            },
            {"id": "slow", "input": "slow", "expect": [{"contains": "Fine"}]},
            {"id": "rude", "input": "rude", "expect": [{"contains": "Fine"}, tone]},
            {"id": "later", "input": "later", "expect": [{"contains": "x"}], "skip": "not yet"},
        ],
        "down": [
            {"id": f"d{n}", "input": str(n), "expect": [{"contains": "x"}]} for n in range(20)
        ],
    }
    targets = {n: {"provider": "python", "function": f"shop.py:{n}", "retries": 0} for n in cases}
    project.evalfile(
        {
            "targets": targets,
            "judge": {"provider": "python", "function": "shop.py:judge"},
            "suites": {name: {"targets": [name], "cases": own} for name, own in cases.items()},
            "thresholds": [
                {"suite": "texts", "check": "warmth", "min_pass_rate": "100%"},
                {"suite": "texts", "max_p95_latency": "300ms"},
                {"suite": "chat", "min_pass_rate": "100%"},
            ],
        }
    )
    project.commit()
    app.write_text(app.read_text("utf-8").replace("BROKEN = False", "BROKEN = True"), "utf-8")
    project.checked = project.run("check", "--against", "HEAD")
    assert project.checked.code == 1, project.checked.err
    with Workspace(project.folder) as workspace:
        stored = workspace.find_run("latest")
        [(case, result)] = stored.results(cases=["rude"])
        key = answer_key(stored.case_input("texts", case.position), result)
    label = labels_file.Label(check="warmth", answer=key, label="pass", by="ada", random=False)
    labels_file.append(project.folder / labels_file.NAME, [label])
    return _with_page(project, "shop.html")


def sweep(project):
    """Nightly runs of a matrix: one stopped early, one renamed since, the last out of budget."""
    project.write("models.py", _MODELS)
    teams = ["billing", "fraud", "shipping"]
    rows = (f"t{n},{n},{teams[n % 3]},{'fourth' * (n % 4 == 0)}\n" for n in range(96))
    project.write("tickets.csv", "id,input,team,tags\n" + "".join(rows))

    def check(name, *flags):
        matrix = {"params.size": ["small", "large"], "params.shots": [1, 2, 3, 4]}
        target = {"provider": "python", "function": "models.py:triage", "matrix": matrix}
        project.evalfile(
            {
                "targets": {name: target | {"price": {"input": 1, "output": 1}}},
                "suites": {
                    "tickets": {"cases": "tickets.csv", "expect": [{"class": "{{ team }}"}]}
                },
                "thresholds": [{"min_pass_rate": "20%"}],
            }
        )
        return project.run("check", *flags)

    assert check("router", "--label", "nightly-2031-01-01").code == 0
    assert check("triage", "--label", "feature/x", "--early-stop").code == 0
    project.checked = check("triage", "--label", "v1.0.0", "--budget", "0.8")
    return _with_page(project, "sweep.html")


def _with_page(project, name):
    assert project.run("report", "-o", name).code == 0
    project.url = (project.folder / name).as_uri()
    return project
