"""A random app in a git repository, and the models behind it, which remember all that they sold."""

import json
import re
import shutil
import threading
from collections import Counter

from tests.support.evalfiles import model
from tests.support.server import DROP, Reply
from tests.support.world import DOLLARS_A_CALL, KEY

_PYTHON = """
    import json, os, pathlib, sys, urllib.error, urllib.request

    def answer(question):
        rules = (pathlib.Path(__file__).parent / "rules.txt").read_text()
        body = {"model": "app", "messages": [{"role": "user", "content": rules + "|" + question}]}
        headers = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
        url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
        try:
            reply = urllib.request.urlopen(
                urllib.request.Request(url, json.dumps(body).encode(), headers)
            )
        except urllib.error.HTTPError as error:
            raise OSError(error.read().decode())
        return json.load(reply)["choices"][0]["message"]["content"]
"""
_JAVASCRIPT = """
    import { readFileSync } from "node:fs";

    export async function answer(question) {
      const rules = readFileSync(new URL("rules.txt", import.meta.url), "utf8");
      const messages = [{ role: "user", content: `${rules}|${question}` }];
      const reply = await fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, {
        method: "POST",
        headers: { authorization: `Bearer ${process.env.OPENAI_API_KEY}` },
        body: JSON.stringify({ model: "app", messages }),
      });
      if (!reply.ok) throw new Error(await reply.text());
      return (await reply.json()).choices[0].message.content;
    }
"""
_MISHAPS = ("kill", "budget", "outage", "terminate", "crash")


class AppWorld:
    """Of its four cases, c0 breaks under the rules "harmful", and c1 fails one time in three."""

    def __init__(self, seed, rng, serve, project):
        self.server, self._project = serve(self._respond), project
        self.sales = []  # Of the app's model and the simulated user's. No two are alike.
        self.paid = 0
        self.is_down = False
        self.sells = float("inf")  # After so many calls, the others hang until `release`.
        self.hanging, self.release = threading.Event(), threading.Event()
        self._asked, self._lock = Counter(), threading.Lock()
        self.mishap = _MISHAPS[seed % len(_MISHAPS)]
        self.change = rng.choice(["same", "reworded", "harmful", "harmful"])
        self.is_node = seed % 3 == 1 and self.mishap != "crash" and bool(shutil.which("node"))
        self.is_observed = seed % 2 == 0 or self.mishap == "budget"
        self.has_user, self.has_judge = rng.random() < 0.5, rng.random() < 0.5
        self.environment = {"OPENAI_BASE_URL": self.server.url, "OPENAI_API_KEY": KEY}
        project.write(
            "app.mjs" if self.is_node else "app.py", _JAVASCRIPT if self.is_node else _PYTHON
        )
        if self.mishap == "crash":
            with (project.folder / "app.py").open("a") as file:
                file.write(_CRASHING)
        project.write(".gitignore", "__pycache__\n")
        project.write("rules.txt", "same")
        project.evalfile(self._evalfile())
        project.commit()
        project.write("rules.txt", self.change)

    def _evalfile(self):
        price = {"input": 0, "output": DOLLARS_A_CALL / 5 * 1e6}
        app = {"provider": "python", "function": "app.py:answer"}
        if self.is_node:
            app = {"provider": "javascript", "function": "app.mjs:answer"}
        cases = [
            {"id": c}
            | ({"user": {"goal": f"Ask {c}.", "max_turns": 2}} if self.has_user else {"input": c})
            for c in ("c0", "c1", "c2", "c3")
        ]
        expect = [{"judge": "Is right."} if self.has_judge else {"contains": "right"}]
        written = {
            "targets": {"app": app | {"observe": self.is_observed, "price": price}},
            "suites": {"s": {"expect": expect, "cases": cases}},
            "judge": self.has_judge and model(self.server, model="judge", price=price),
            "user_model": self.has_user and model(self.server, model="user", price=price),
        }
        return {key: value for key, value in written.items() if value}

    def _respond(self, call):
        with self._lock:
            if self.paid < self.sells:
                return self._sell(call)
        self.hanging.set()
        self.release.wait(60)
        with self._lock:
            return DROP if self.mishap == "kill" else self._sell(call)

    def _sell(self, call):
        if self.is_down:
            return Reply({"error": {"message": f"no luck with {KEY}"}}, 503)
        self.paid += 1
        name, body = call.json["model"], call.body.decode()
        if name == "judge":
            return json.dumps({"reason": "so it is", "pass": "right #" in body})
        if name == "user" and re.search(r"(right|wrong) #", body):
            return "[END]"
        if name == "user":
            words = re.search(r"Ask (c\d)", body)[1]
        else:
            rules, case = re.match(r"(\w+)\|(c\d)", call.prompt).groups()
            self._asked[rules, case] += 1
            is_flaky = case == "c1" and self._asked[rules, case] % 3 == 1
            words = "wrong" if is_flaky or (rules, case) == ("harmful", "c0") else "right"
        self.sales.append(f"{words} #{len(self.sales)}#")
        return self.sales[-1]


# It dies once, with an answer in hand.
_CRASHING = """
_answer = answer

def answer(question):
    said, mark = _answer(question), os.environ["CRASH_MARK"]
    if question.startswith("c2") and not os.path.exists(mark):
        open(mark, "w").close()
        os._exit(1)
    return said
"""
