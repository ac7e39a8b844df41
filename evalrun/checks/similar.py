"""The `similar` check: the cosine of two embeddings."""

import math

from msgspec.structs import replace

from evalrun.checks.asking import request_for, spent
from evalrun.checks.records import Check, Seen, Ungradable, Verdict, refuse_blank, scored
from evalrun.core.calls import Answer
from evalrun.core.errors import TargetError
from evalrun.core.plan import CheckSpec

_DEFAULT_MIN = 0.75


async def similar(seen: Seen, spec: CheckSpec) -> Verdict:
    if not seen.text.strip():  # Embedding services refuse an empty text.
        return replace(scored(0, "similarity", spec, _DEFAULT_MIN), reason="the answer is empty")
    if not spec.judges:
        raise Ungradable("no embedder is set")
    request = request_for(
        seen.subject, embed=(seen.text, spec.value), usable=lambda a: _cosine(a) is not None
    )
    try:
        answer = await seen.judges[spec.judges[0]].ask(request)
    except TargetError as error:
        usage, cost = spent([error.billed] if error.billed else [])
        return Verdict(None, "", f"the embedder gave no reply: {error}", usage=usage, cost=cost)
    usage, cost = spent([answer])
    cosine = _cosine(answer)
    if cosine is None:
        verdict = Verdict(None, "", "the embedder did not give two non-zero vectors of one size")
    else:
        verdict = scored(cosine, "similarity", spec, _DEFAULT_MIN)
    return replace(verdict, usage=usage, cost=cost)


def _cosine(answer: Answer) -> float | None:
    if len(answer.vectors) != 2 or len(answer.vectors[0]) != len(answer.vectors[1]):
        return None
    a, b = answer.vectors
    sizes = math.hypot(*a) * math.hypot(*b)
    if not sizes or not math.isfinite(sizes):
        return None
    return sum(x * y for x, y in zip(a, b, strict=True)) / sizes


CHECKS = {"similar": Check(similar, refuse_blank)}
