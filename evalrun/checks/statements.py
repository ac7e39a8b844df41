"""Where an answer states its result: in a box, or after words such as "the answer is"."""

import re
from collections.abc import Iterator
from typing import NamedTuple


class Reading(NamedTuple):
    """What an answer states, or else why that cannot be told."""

    text: str | None
    doubt: str = ""


class Box(NamedTuple):
    start: int
    end: int
    content: str | None  # None if it is never closed.


_BOX = re.compile(r"\\(?:boxed|fbox)\s*+\{")
_BRACE = re.compile(r"\\[{}]|[{}]")
_BETWEEN_BOXES = re.compile(
    r"(?:[\s$,;]|\\[()\[\],; ]|\\q?quad|\\text|[{}]|\bor\b|\band\b|[a-z](?:_\d)? ?=|或|和)*+"
)

# Matched in lower-cased text. Each branch starts with a literal, which keeps the scan quick.
_ANNOUNCED = re.compile(
    r"""
    (?P<noun>answer|choice|option|pick|antwort|antwoord|respuesta|resposta|risposta|réponse|ответ)
    (?:[ ](?:choice|option|here|therefore|then|correcta|correta|corretta|correcte|finale?
            |to[ ](?:the|this|your)[ ](?:\w++[ ])?(?:question|problem)))?
    [*_"]{0,3}+(?:,[ ]which)?
    (?: [ ](?:is|would[ ]be|must[ ]be|should[ ]be|ist|lautet|es|est|é|è|—)\b
        (?:,?[ ](?:therefore|thus|then|clearly|actually|indeed|probably|(?:most[ ])?likely)\b,?)?
    |   [ ]?[:=] | [ ]-[ ](?!\d)
    )
    | 答案(?:应该|應該|应|應)?(?:是|为|為|选|選|[*]{0,2}[ ]?[:：]) | 故[选選] | 选项是 | 選項是
    | 正解[は:：] | 答え[は:：] | 정답[은:] | 답은
    | उत्तर[ ]?(?:है|:) | الإجابة[ ]?(?:الصحيحة[ ])?(?:هي|:)
    | \#\#\#\#(?=[ ]?[-$\d][^ ]*+[ ]*+(?:\n|$))
    """,
    re.VERBOSE,
)
# Only these words may qualify the noun. Any other, as in "a tempting answer" or "your answer",
# may mean that it is not the writer's own.
_OWN = re.compile(
    r"""
    (?: ^ | [^\w\s'] | \n | \d | \b(?:the|my|our|so|thus|hence|therefore|die|la|a|het|meine|ma|mi) )
    [\s*_]*+
    (?:(?:correct|final|best|right|closest|nearest|most|likely|appropriate|accurate|plausible
        |reasonable|suitable|fitting|only|true|actual|exact|short|and|answer|available|matching
        |richtige|korrekte|bonne|juiste|правильный|верный)[\s*_]++)*+$
    """,
    re.VERBOSE,
)
_SUPPOSED = re.compile(
    r"""
    (?: \b(?:if|unless|whether|suppose|were|had)\b(?:[^.!?\n,]|\.\d)*+(?:,[ ](?:then[ ])?)?
    |   \b(?:not|n't|never|might|may|many|some|often|people|students|you|they)
        [ ](?:\w++[ ])?(?:think|say|believe|assume|claim|guess|said|thought|sure|mean)
        [ ](?:that[ ])?
    |   n't[ ](?:think|say|believe|mean)[ ](?:that[ ])?
    |   \b(?:he|she|(?:my|your|his|her)[ ]\w++)[ ](?:says|said|thinks|claims)[ ](?:that[ ])?
    |   \b(?:format|form|template)(?:[ ]of|[ ]is)?:?[ ]["'`]$
    |   \b(?:otherwise|thought|doubt),?[ ](?:that[ ])?
    )(?:the[ ])?(?:\w++[ ])?$
    | (?:错误|錯誤|错误的|錯誤的|不|誤った|오)$
    """,
    re.VERBOSE,
)
SECOND_THOUGHTS = re.compile(
    r"\b(?:wait|actually|correction|oops|sorry|scratch that|second thought|my mistake|I meant?"
    r"|instead|rather(?! than)|reconsider\w*|(?:that|this)(?:'s| is| was) (?:wrong|incorrect))\b"
    r"|(?:^|[.!?…] |\n|, )no[,:.!]|不对|等等",
    re.IGNORECASE,
)


def announcements(text: str) -> Iterator[re.Match[str]]:
    """Each place where the writer announces an answer as their own; it follows the match."""
    lowered = text.lower()
    if len(lowered) != len(text):  # One letter grows, which would shift the positions.
        lowered = text.replace("İ", "I").lower()
    for found in _ANNOUNCED.finditer(lowered):
        before = lowered[max(0, found.start() - 100) : found.start()]
        before = before[max(before.rfind(". "), before.rfind("\n"), -1) + 1 :]
        if before.strip() == "the" or (
            (not found["noun"] or _OWN.search(before[-50:])) and not _SUPPOSED.search(before)
        ):
            yield found


def boxes(text: str) -> list[Box]:
    """Each outermost \\boxed{...}."""
    found: list[Box] = []
    at = 0
    while opening := _BOX.search(text, at):
        depth = 1
        for brace in _BRACE.finditer(text, opening.end()):
            depth += {"{": 1, "}": -1}.get(brace[0], 0)
            if not depth:
                at = brace.end()
                found.append(Box(opening.start(), at, text[opening.end() : at - 1].strip()))
                break
        else:
            return [*found, Box(opening.start(), len(text), None)]
    return found


def boxed(text: str) -> Reading | None:
    """The content of the last box, with that of the boxes listed beside it. None with no box."""
    found = [box for box in boxes(text) if box.content != ""]  # An empty one echoes the prompt.
    if not found:
        return None
    if found[-1].content is None:
        return Reading(None, "its last box is never closed")
    first = len(found) - 1
    while first and _BETWEEN_BOXES.fullmatch(text, found[first - 1].end, found[first].start):
        first -= 1
    return Reading(", ".join(dict.fromkeys(box.content or "" for box in found[first:])))
