"""Checks that a model decides."""

from msgspec import Struct

from evalrun.checks.extraction import field_text
from evalrun.checks.grading import all_to_the_end
from evalrun.checks.judges import (
    JudgeReply,
    Question,
    Ruling,
    ask,
    reply_schema,
    ruling,
    transcript,
)
from evalrun.checks.records import (
    MIN,
    Check,
    CheckInput,
    CheckVerdict,
    Ungradable,
    its_value,
    quoted,
    refuse_false,
)
from evalrun.checks.unknowns import require_known, why_unknown
from evalrun.core.calls import Answer, Message, ToolCall, total_cost, total_usage
from evalrun.core.fragments import SOME_TEXT, defined, either, list_of, mapping, reference, typed
from evalrun.core.plan import CheckSpec
from evalrun.core.steps import tool_results
from evalrun.core.text import as_text


class _Kind(Struct, frozen=True):
    task: str
    scale: str  # What a score measures.
    expected: str
    needs: tuple[str, ...] = ()  # Sections that it cannot do without.
    only_needs: bool = False  # It judges retrieval, which the answer must not sway.


_KINDS = {
    "judge": _Kind(
        "Decide whether the AI assistant's answer meets this rubric.\n\nRubric:\n{value}",
        "how fully the answer meets the rubric",
        "an answer that meets {value}",
    ),
    "factual": _Kind(
        "Decide whether the AI assistant's answer agrees with the reference, which is correct. "
        "It passes if it gives the reference's main point and contradicts none of it. Wording and "
        "extra detail do not matter. An answer that avoids the question fails.",
        "how much of the reference the answer gives, or 0 if it contradicts it",
        "an answer that agrees with {value}",
    ),
    "faithful": _Kind(
        "Decide whether the context supports every claim in the AI assistant's answer. A claim "
        "that the context neither states nor implies fails, even if you know it to be true.",
        "the share of the answer's claims that the context supports",
        "an answer supported by the context",
        ("context",),
    ),
    "relevant": _Kind(
        "Decide whether the AI assistant's answer addresses what the user last asked. Whether it "
        "is correct does not matter. An empty, evasive or off-topic answer fails, as does one "
        "that only repeats the question.",
        "how directly and fully the answer addresses the question",
        "an answer that addresses the question",
        ("conversation",),
    ),
    "context_recall": _Kind(
        "Decide whether the retrieved context states or implies every claim of the reference.",
        "the share of the reference's claims that the context covers",
        "context that covers {value}",
        ("context",),
        only_needs=True,
    ),
    "context_precision": _Kind(
        "Decide whether every numbered passage of the retrieved context helps to answer what the "
        "user last asked.",
        "the share of the passages that help",
        "context that the question needs",
        ("conversation", "context"),
        only_needs=True,
    ),
}
_SECTIONS = ("conversation", "tool_calls", "context")
_TEXT = {"type": "string"}
_VERDICT = reply_schema(reason=_TEXT, **{"pass": {"type": "boolean"}})
_LEAD = "Reply with one JSON object and nothing else. Justify the verdict briefly, then give it:\n"
_FORM = '{"reason": <a short justification, citing the data>, "pass": <true or false>}'


async def judged(seen: CheckInput, spec: CheckSpec) -> CheckVerdict:
    kind, least, criteria = _KINDS[spec.kind], spec.options.get("min"), _criteria(spec)
    rubric = "; ".join(criteria) if criteria else str(spec.value)
    expected = kind.expected.format(value=quoted(rubric.strip()))
    if least is not None:
        expected += f", with a score of at least {least:g}"
    answer = seen.subject.answer
    actual = field_text(answer, "context") if kind.only_needs else None
    if kind.only_needs and answer.context == ():
        require_known(answer, "context")
        return CheckVerdict(False, expected, "nothing was retrieved", actual=actual)
    if not spec.judges:
        raise Ungradable("no judge is set")
    question = _question(seen, spec, criteria)

    def read(reply: str) -> Ruling:
        return ruling(reply, question.data.values(), least, criteria)

    panel = await all_to_the_end(
        ask(seen.judges[key], question, read, seen.subject) for key in spec.judges
    )
    passed, score, reason = _vote(panel, spec.judges)
    if "context" in answer.unreported and _more_context_could_turn(passed, spec):
        passed, score, reason = None, None, why_unknown(answer, "context")
    return CheckVerdict(
        passed,
        expected,
        reason if least is None or score is None else f"scored {score:.4g}: {reason}",
        score,
        actual,
        total_usage(heard.usage for heard in panel),
        total_cost(heard.cost for heard in panel),
        tuple(reply for heard in panel for reply in heard.replies),
        lasting=passed is None and all(heard.value or heard.lasting for heard in panel),
    )


def _more_context_could_turn(passed: bool | None, spec: CheckSpec) -> bool:
    """A further passage may hold what was missed, or be one that does not help."""
    if passed is None or "context" not in _KINDS[spec.kind].needs:
        return False
    return (passed or "min" in spec.options) if spec.kind == "context_precision" else not passed


def _vote(
    panel: list[JudgeReply[Ruling]], names: tuple[str, ...]
) -> tuple[bool | None, float | None, str]:
    """More than half must pass it. Judges that broke matter only if they could tip that."""
    rulings = [heard.value for heard in panel if heard.value]
    ayes, silent = sum(one.passed for one in rulings), len(panel) - len(rulings)
    passed = True if 2 * ayes > len(panel) else None if 2 * (ayes + silent) > len(panel) else False
    score = None if passed is None else sum(one.score for one in rulings) / len(rulings)
    said = [heard.value.reason if heard.value else heard.error for heard in panel]
    if len(panel) == 1:
        return passed, score, said[0]
    votes = [("pass" if h.value.passed else "fail") if h.value else "error" for h in panel]
    lines = [f"{name}: {vote}: {text}" for name, vote, text in zip(names, votes, said, strict=True)]
    return passed, score, "\n".join([f"{ayes} of {len(panel)} judges passed it", *lines])


def _question(seen: CheckInput, spec: CheckSpec, criteria: list[str]) -> Question:
    kind = _KINDS[spec.kind]
    task = kind.task.format(value=spec.value)
    if criteria:
        numbered = "\n".join(f"{n}. {text}" for n, text in enumerate(criteria, 1))
        task = f"Decide whether the AI assistant's answer meets each criterion.\n\n{numbered}"
        reply = (
            f'{_LEAD}{{"verdicts": [{_FORM}, ...]}}\n'
            f"Give exactly {len(criteria)} verdicts, one for each criterion, in order."
        )
        schema = reply_schema(verdicts={"type": "array", "items": _VERDICT})
    elif "min" in spec.options:
        reply = (
            f'{_LEAD}{{"reason": <a short justification, citing the data>, "score": <0 to 1>}}\n'
            f"The score is a number from 0 to 1: {kind.scale}."
        )
        schema = reply_schema(reason=_TEXT, score={"type": "number"})
    else:
        reply, schema = _LEAD + _FORM, _VERDICT
    data = _data(seen, spec)
    messages = seen.subject.messages if "conversation" in data else ()
    return Question(task, data, reply, schema, tuple(url for m in messages for url in m.images))


def _data(seen: CheckInput, spec: CheckSpec) -> dict[str, str]:
    kind, answer = _KINDS[spec.kind], seen.subject.answer
    sees = kind.needs if kind.only_needs else spec.options.get("sees", _SECTIONS)
    data = {}
    messages = _conversation(seen.subject.messages or answer.asked, answer)
    results = [] if kind.only_needs else tool_results(answer)
    context = answer.context
    if "context" in kind.needs and results and not context:
        context = tuple(f"{s.name}({as_text(s.input)}) gave: {s.output}" for s in results)
        results = []
    elif "conversation" in sees and len(results) <= sum(m.role == "tool" for m in messages):
        results = []  # The conversation shows them.
    if "conversation" in sees and messages:
        data["conversation"] = transcript(messages, "tool_calls" in sees)
    if "tool_calls" in sees and answer.tool_calls:
        data["tool_calls"] = field_text(answer, "tool_calls")
    if "tool_calls" in sees and results:
        data["tool_results"] = "\n\n".join(f"{step.name}: {step.output}" for step in results)
    if "context" in sees and context is not None:
        data["context"] = "\n\n".join(f"[{n}] {text}" for n, text in enumerate(context, 1))
    if "context" in kind.needs and "context" not in data:
        raise Ungradable(
            f"'{spec.kind}' needs retrieved context, and the target gave none: "
            "see that its `context` is set, and finds the passages"
            + ("" if kind.only_needs else ", or that it reports its tools' results")
        )
    if "conversation" in kind.needs and "conversation" not in data:
        raise Ungradable(f"'{spec.kind}' needs a question: the case has no input or prompt")
    if spec.kind in ("factual", "context_recall"):
        data["reference"] = spec.value
    return data if kind.only_needs else data | {"answer": seen.text}


def _conversation(messages: tuple[Message, ...], answer: Answer) -> tuple[Message, ...]:
    """A recorded history may hold more of the conversation than the case does."""
    turns = sum(step.kind == "model" and step.input is not None for step in answer.steps)
    if turns <= sum(message.role == "user" for message in messages):
        return messages
    told = [message for message in messages if message.role == "system"]
    for step in answer.steps:
        if step.kind == "model":
            told += [Message(role="user", content=as_text(step.input))] * (step.input is not None)
            told.append(Message(role="assistant", content=step.output or ""))
        elif step.kind == "tool":
            call = ToolCall(name=step.name, arguments=step.input)
            told.append(Message(role="assistant", tool_calls=(call,)))
            if step.output is not None:
                told.append(Message(role="tool", content=step.output, tool_name=step.name))
    return tuple(told[:-1] if told[-1] == Message(role="assistant", content=answer.text) else told)


def _criteria(spec: CheckSpec) -> list[str]:
    return list(spec.value) if isinstance(spec.value, list | tuple) else []


def _validate(spec: CheckSpec) -> str:
    texts = [] if isinstance(spec.value, bool) else _criteria(spec) or [spec.value or ""]
    if not all(text.strip() for text in texts):
        return f"'{spec.kind}' is empty, so it tests nothing"
    for section in _KINDS[spec.kind].needs:
        if section not in spec.options.get("sees", _SECTIONS):
            return f"'{spec.kind}' needs the {section}, which 'sees' leaves out"
    return refuse_false(spec)


_BY = either(
    "The judge of this check, or a panel that votes. Default: the top-level judge.",
    reference("target"),
    list_of(reference("target")),
)
_SEES = typed(
    "array",
    "What the judge sees beside the answer. Default: all.",
    items={"enum": ["conversation", "tool_calls", "context"]},
)

CHECKS = {
    "judge": Check(
        judged,
        _validate,
        value=either(
            "Passes when a model finds that the answer meets this rubric, or every one of these"
            " criteria.",
            {"type": "string"},
            list_of(SOME_TEXT),
            mapping(
                "file",
                file=typed("string", "A path, relative to the file that names it.", minLength=1),
            ),
        ),
        options={"by": _BY, "min": MIN, "sees": _SEES},
        needs="judge",
        paid=True,
        file="prompt",
    ),
    "factual": Check(
        judged,
        _validate,
        value=defined(
            "text_or_file", "Passes when a model finds that the answer agrees with this reference."
        ),
        options={"by": _BY, "min": MIN, "sees": _SEES},
        needs="judge",
        paid=True,
        file="text",
        tells=its_value,
    ),
    "faithful": Check(
        judged,
        _validate,
        value=typed(
            "boolean",
            "true: passes when a model finds the answer supported by the retrieved context.",
        ),
        options={"by": _BY, "min": MIN, "sees": _SEES},
        needs="judge",
        paid=True,
    ),
    "relevant": Check(
        judged,
        _validate,
        value=typed(
            "boolean", "true: passes when a model finds that the answer addresses the question."
        ),
        options={"by": _BY, "min": MIN, "sees": _SEES},
        needs="judge",
        paid=True,
    ),
    "context_recall": Check(
        judged,
        _validate,
        value=defined(
            "text_or_file",
            "Passes when a model finds this reference covered by the retrieved context.",
        ),
        options={"by": _BY, "min": MIN},
        needs="judge",
        paid=True,
        reads="facts",
        file="text",
    ),
    "context_precision": Check(
        judged,
        _validate,
        value=typed(
            "boolean",
            "true: passes when a model finds the retrieved context needed for the question.",
        ),
        options={"by": _BY, "min": MIN},
        needs="judge",
        paid=True,
        reads="facts",
    ),
}
