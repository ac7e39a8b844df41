"""Model-graded assertions as judged checks, and the models that grade them."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from evalrun.compat.promptfoo import values as js
from evalrun.compat.promptfoo.files import Files, entries, javascript_function, python_function
from evalrun.compat.promptfoo.findings import Check, Findings, NotCarried
from evalrun.compat.promptfoo.prompts import given_as_json
from evalrun.compat.promptfoo.providers import Providers
from evalrun.compat.promptfoo.testcases import Test
from evalrun.core.errors import Place

# Each type's check, and its threshold when none is given.
TYPES: dict[str, tuple[str, float | None]] = {
    "llm-rubric": ("judge", None),
    "model-graded-closedqa": ("judge", None),
    "g-eval": ("judge", 0.7),
    "factuality": ("factual", None),
    "model-graded-factuality": ("factual", None),
    "answer-relevance": ("relevant", 0.5),
    "context-faithfulness": ("faithful", 0.5),
    "context-recall": ("context_recall", 0.5),
    "context-relevance": ("context_precision", 0.5),
    "similar": ("similar", 0.75),
    "similar:cosine": ("similar", 0.75),
}
# evalrun's own context checks look at what the target retrieved; promptfoo's at a variable.
_ON_CONTEXT = {
    "faithful": "Every claim in the answer is supported by this context.",
    "context_recall": "Whatever the answer says, the context supports this statement: ",
    "context_precision": "Whatever the answer says, the context is needed for this question: ",
}
_OUTPUT, _RUBRIC = (re.compile(rf"\{{\{{\s*{name}\b[^}}]*\}}\}}") for name in ("output", "rubric"))
_USUAL = {"text": "openai:chat:gpt-6-sol", "embedding": "openai:embedding:text-embedding-3-large"}


class Graders:
    def __init__(
        self, providers: Providers, default: Any, files: Files, findings: Findings
    ) -> None:
        self._files = files
        self._providers, self._default, self._findings = providers, default, findings
        self.judge: dict[str, Any] | None = None
        self.embedder: dict[str, Any] | None = None

    def check(
        self,
        kind: str,
        value: Any,
        assertion: dict[str, Any],
        test: Test,
        render: Callable[[str], str],
        place: Place,
    ) -> Check:
        """Raises NotCarried."""
        name, least = TYPES[kind]
        own = assertion.get("rubricPrompt") or test.options.get("rubricPrompt")
        if own and name != "similar" and kind != "llm-rubric":
            raise NotCarried(f"{kind} with its own `rubricPrompt`")
        if name == "factual" and (assertion.get("factuality") or test.options.get("factuality")):
            raise NotCarried(f"{kind} with its own `factuality`")
        if name != "factual" and kind != "model-graded-closedqa":
            least = share(assertion.get("threshold", least))
        texts = value if isinstance(value, list) else [value]
        texts = [js.stringify(text) if isinstance(text, dict) else js.text(text) for text in texts]
        declared = assertion.get("provider") or self._default or test.options.get("provider")
        check: Check
        if name == "similar":
            self._use_embedder(declared, place)
            options = [{"similar": text, "min": least} for text in texts or [""]]
            return options[0] if len(options) == 1 else {"any": options}
        if name in _ON_CONTEXT:
            if not (assertion.get("contextTransform") or test.vars.get("context")):
                raise NotCarried(f"{kind} with no `context` variable")
            subject = {"context_recall": "\n".join(texts), "context_precision": render("{{query}}")}
            rubric = _ON_CONTEXT[name] + subject.get(name, "")
            if assertion.get("contextTransform"):
                check = {"judge": f"{rubric}\n\nThe context follows the answer."}
            else:
                check = {"judge": f"{rubric}\n\nContext:\n{render('{{context}}')}"}
        elif own:
            check = {"judge": self._own_rubric(own, "\n".join(texts), render, place)}
        elif name == "relevant":
            check = {name: True}
        else:
            check = {name: texts if name == "judge" and len(texts) > 1 else "\n".join(texts)}
        if least:
            check["min"] = least
        self._findings.note("judges get evalrun's own instructions, not promptfoo's", place)
        judge, file = self._target(declared, "text", place)
        check |= {"files": [file]} if file else {}
        self.judge = self.judge or judge
        return check if judge == self.judge else {**check, "by": judge}

    def _own_rubric(self, own: Any, rubric: str, render: Callable[[str], str], place: Place) -> str:
        """The answer is never pasted into a judge's instructions, so they only point to it."""
        own = self._files.filled(own, place)
        if isinstance(own, str) and own.startswith("file://"):
            raise NotCarried("a `rubricPrompt` that code builds")
        with suppress(ValueError, TypeError):
            own = json.loads(own)
        parts = [p.get("content") if isinstance(p, dict) else p for p, _ in entries(own, place)]
        source = _OUTPUT.sub("(the answer, which is given apart)", "\n\n".join(map(js.text, parts)))
        self._findings.note("a `rubricPrompt` is now its judge's rubric", place)
        return rubric.join(map(render, _RUBRIC.split(source)))

    def _use_embedder(self, declared: Any, place: Place) -> None:
        embedder, _ = self._target(declared, "embedding", place)
        self.embedder = self.embedder or embedder
        if embedder != self.embedder or "model" not in embedder:
            raise NotCarried("similar with an embedder of its own")

    def _target(self, declared: Any, use: str, place: Place) -> tuple[dict[str, Any], str]:
        """With the file of a grader that is the project's own code."""
        if isinstance(declared, dict) and _USUAL.keys() & declared.keys():
            declared = declared.get(use)
        elif use == "embedding" and "embed" not in repr(declared):
            declared = None
        if not declared:
            role = "judge" if use == "text" else "embedder"
            self._findings.note(f"the {role} is promptfoo's default with an OpenAI key", place)
        provider = self._providers.named(declared or _USUAL[use], place)
        if provider.todo or provider.transform:
            raise NotCarried("its grader is not carried")
        if provider.takes_messages:
            return provider.target, ""
        file, written = "", provider.labels[0].removeprefix("python:")
        function = python_function(written, "call_api") or javascript_function(written)
        if function and "function" in provider.target and not written.startswith("exec:"):
            file = self._files.relative(self._files.require(function, place))
        return given_as_json(provider.target, always=True), file


def share(threshold: float | None) -> float | None:
    if threshold is not None and threshold > 1:
        raise NotCarried("a threshold above 1")
    return threshold and max(threshold, 0)
