"""A random project, and the scripted models behind it, which remember all that they sold."""

import json
import re
import threading
from collections import Counter
from typing import NamedTuple

from tests.support.evalfiles import model
from tests.support.server import DROP, Reply

KEY = "sk-made-up-0123456789abcdef"
DOLLARS_A_CALL = 0.001
COMBOS = {
    "first": {"combo": "priority", "of": ["a", "b"]},
    "turns": {"combo": "round-robin", "of": ["a", "b"]},
    "climb": {"combo": "cascade", "of": ["a", "b"], "accept": [{"contains": "right"}]},
}
# A flaky case never fails three times running.
_ANSWERS = {
    "good": ["right kind"],
    "wrong": ["wrong kind"],
    "rude": ["right rude"],  # Only a judge can tell.
    "flaky": ["right kind", "wrong kind", "right kind"],
    "shaky": ["wrong kind", "right rude", "right kind"],
}


class Sale(NamedTuple):
    model: str
    version: int
    case: str
    text: str


class World:
    def __init__(self, seed, rng, serve):
        self.seed, self.rng = seed, rng
        self.server = serve(self._respond)
        self.sales, self.judged = [], []
        self.down = set()  # Pairs of a model, or "judge", and a case.
        self.version = 0
        self._asked, self._lock = Counter(), threading.Lock()
        self.repeats = rng.choice([1, 1, 2, 3])
        self.has_judge = rng.random() < 0.5
        # A reply that holds a key is never reused, so such a judge may be paid again.
        self.judge_leaks = self.has_judge and seed % 3 == 0
        self.has_baseline = rng.random() < 0.55
        self.targets = ["a", "b", *rng.sample(sorted(COMBOS), rng.randint(0, 2))]
        self.suites = {
            name: {f"{name}{n}": ["x"] * (n == 0 or rng.random() < 0.3) for n in range(size)}
            for name, size in [("s", rng.randint(3, 10)), ("t", 3)][: rng.randint(1, 2)]
        }
        self.thresholds = self._thresholds()
        self._habits = {}
        self.change(rng.choice([0, 0, 0.1, 0.3]))

    @property
    def cases(self):
        return [case for cases in self.suites.values() for case in cases]

    def change(self, share):
        """New versions of the models, with this share of their habits drawn anew."""
        self.version += 1
        for key in [(name, case) for name in "ab" for case in self.cases]:
            drawn = self.rng.choice(sorted(_ANSWERS)) if self.rng.random() < share else None
            self._habits[key] = drawn or self._habits.get(key, "good")

    def break_down(self):
        share = self.rng.choice([0.1, 0.1, 0.3, 1])
        parts = self.rng.sample(["a", "b", "judge"], self.rng.randint(1, 3))
        self.down = {(p, case) for p in parts for case in self.cases if self.rng.random() < share}

    def status_of(self, text):
        return "fail" if "wrong" in text or (self.has_judge and "rude" in text) else "pass"

    def evalfile(self):
        def target(name):
            price = {"input": 0, "output": DOLLARS_A_CALL / 5 * 1e6}
            return model(self.server, model=name, price=price, api_key_env="WORLD_KEY")

        expect = [{"contains": "right"}, {"judge": "Is kind."}][: 1 + self.has_judge]
        written = {
            "targets": {
                name: COMBOS.get(name) or target(f"{name}-{self.seed}-{self.version}")
                for name in self.targets
            },
            "suites": {
                name: {
                    "repeats": self.repeats,
                    "expect": expect,
                    "cases": [{"id": c, "input": c, "tags": tags} for c, tags in cases.items()],
                }
                for name, cases in self.suites.items()
            },
            "thresholds": self.thresholds,
            "judge": self.has_judge and target("judge"),
            "baseline": self.has_baseline and "baseline.json",
        }
        return {key: value for key, value in written.items() if value}

    def _thresholds(self):
        rng = self.rng
        limits = {"min_pass_rate": [0.5, 0.75, 0.9, 1], "min_case_pass_rate": [0.3, 0.5]}
        if self.has_baseline:
            limits |= {"max_drop": [0, 0.1, 0.25], "max_regressions": [0, 1, 2]}
        entries = [
            {rule: rng.choice(limits[rule])} | rng.choice([{}, {}, {"tag": "x"}, {"target": "a"}])
            for rule in rng.choices(sorted(limits), k=rng.randint(0, 3))
        ]
        return entries + [{"max_error_rate": rng.choice([0.1, 0.25, 0.5])}] * (rng.random() < 0.3)

    def _respond(self, call):
        name, *_, version = (call.json["model"] + "-0").split("-")[:3]
        judged = name == "judge" and re.search(r"\w+ \w+ #(\w+)-\d+-\d+#", call.body.decode())
        case = judged[1] if judged else call.prompt
        if (name, case) in self.down:
            refusal = {"error": {"message": f"no luck with {call.headers['authorization']}"}}
            return DROP if case.endswith("1") else Reply(refusal, 503)
        with self._lock:
            if judged:
                self.judged.append(judged[0])
                reason = KEY if self.judge_leaks else "so it is"
                return json.dumps({"reason": reason, "pass": "kind" in judged[0]})
            answers = _ANSWERS[self._habits[name, case]]
            words = answers[self._asked[name, case] % len(answers)]
            self._asked[name, case] += 1
            text = f"{words} #{case}-{self.seed}-{len(self.sales)}#"
            self.sales.append(Sale(name, int(version), case, text))
            return text
