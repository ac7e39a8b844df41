"""The tags, variables, words and tools that go with failing, beyond chance.

Repeats of a case, and cases that ask the very same thing, do not fail independently. So the test
counts each question once, as failed if at least half of its results did.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal

from msgspec.structs import replace

from evalrun.core.calls import Record
from evalrun.core.results import CaseInfo, CaseInput, Result
from evalrun.core.steps import tool_steps
from evalrun.core.text import as_text
from evalrun.stats.association import excess_p_value, level_for_each

Kind = Literal["tag", "variable", "tool", "length", "word"]
Trait = tuple[Kind, str]
Cases = Callable[[], Iterable[tuple[CaseInfo, CaseInput]]]

MOST_PATTERNS = 8

_KINDS: tuple[Kind, ...] = ("tag", "variable", "tool", "length", "word")
_MOST_CANDIDATES = 200
_MOST_EXAMPLES = 3
_FEWEST_VALUES_TO_RANK = 12  # A number with fewer is a kind of thing, not an amount.
_FEWEST_QUESTIONS = 5
_STILL_TELLING = 0.01
_MANY_CALLS = (3, 6, 12, 24)
_LONGEST_TEXT = 20_000
_LENGTH = ""  # Among the amounts, where no variable has this name.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
# These two are slow to compile, so that is left until a text needs them.
_WORD = rf"(?:(?![{_UNSPACED}])[\w\u0300-\u036f\u0900-\u0dff]){{2,}}"
_PAIR = rf"(?=([{_UNSPACED}]{{2}}))"
# These go with long questions, which `length` says better.
_EMPTY_WORDS = frozenset(
    re.findall(
        r"\w+",
        "an and are as at be been by can do does for from has have if in into is it its of on or "
        "than that the their then there these they this to was were will with would",
    )
)
_ASCII_WORD = re.compile(r"\w{2,}", re.ASCII)


class Pattern(Record, frozen=True, kw_only=True):
    suite: str
    target: str
    kind: Kind
    value: str
    failed: int  # Of the `total` graded results that have this trait,
    total: int
    others_failed: int  # and of those that lack it.
    others_total: int
    p_value: float
    examples: tuple[str, ...]  # Ids of cases that have it and failed.


class Repeated(Record, frozen=True, kw_only=True):
    """The questions that have several graded results, by how many of those failed."""

    always: int
    sometimes: int
    never: int
    always_examples: tuple[str, ...]  # Ids of cases.
    sometimes_examples: tuple[str, ...]


class Patterns:
    """Add the graded results of one suite on one target, in case order; then `find`."""

    def __init__(self, suite: str, target: str) -> None:
        self._suite, self._target = suite, target
        self._failed: Counter[int] = Counter()  # Results, by the position of their case.
        self._graded: Counter[int] = Counter()
        self.leads: list[Pattern] = []  # `find` fills it,
        self.repeated: Repeated | None = None  # and this.
        self._ids: dict[int, str] = {}
        self._tools: defaultdict[str, Counter[tuple[int, bool]]] = defaultdict(Counter)

    def add(self, result: Result) -> None:
        failed = result.status == "fail"
        self._graded[result.position] += 1
        self._failed[result.position] += failed
        steps = tool_steps(result.answer) if result.answer else []
        traits = {step.name for step in steps} | {f"{s.name} fails" for s in steps if s.error}
        traits.update(f"calls >= {many}" for many in _MANY_CALLS if len(steps) >= many)
        for tool in traits:
            self._tools[tool][result.position, failed] += 1

    def find(self, cases: Cases, alpha: float) -> list[Pattern]:
        """With failures at random, it finds one at most `alpha` of the time."""
        if not 0 < self._failed.total() < self._graded.total():
            return []
        question_of: dict[int, int] = {}
        first: dict[int, dict[str, Any]] = {}
        varying: set[str] = set()  # Variables that differ among the cases of one question.
        for info, asked in cases():
            if info.position in self._graded:
                key = question_of[info.position] = hash((info.input_hash, info.tags))
                earlier = first.setdefault(key, asked.traits)
                varying.update(n for n, value in asked.traits.items() if earlier.get(n) != value)
                if self._failed[info.position]:
                    self._ids[info.position] = info.id
        each_case = {position: position for position in question_of}
        if len(first) < _FEWEST_QUESTIONS:  # What is asked lies outside the input.
            question_of, varying = each_case, set()
        alpha /= 2 if varying else 1
        questions = _Units(cases, question_of, self._graded, self._failed)
        tools: dict[Trait, set[int]] = {
            ("tool", t): self._callers(t, questions) for t in self._tools
        }
        found = questions.patterns(lambda name: name not in varying, tools, alpha)
        patterns = [self._pattern(questions, *each) for each in found]
        if questions.count < self._graded.total():
            told = {pattern.value for pattern in patterns if pattern.kind == "tool"}
            self.repeated = self._repeated(questions)
            self.leads = self._leads(questions, self._tools.keys() - told, alpha)
        if varying:
            singly = _Units(cases, each_case, self._graded, self._failed)
            found = singly.patterns(varying.__contains__, None, alpha)
            patterns += [self._pattern(singly, *each) for each in found]
        return sorted(patterns, key=lambda pattern: pattern.p_value)[:MOST_PATTERNS]

    def _repeated(self, questions: "_Units") -> Repeated:
        examples: dict[str, dict[int, str]] = {"always": {}, "sometimes": {}}
        kinds = [
            "" if asked < 2 else "always" if failed == asked else "sometimes" if failed else "never"
            for failed, asked in zip(questions.failures, questions.graded, strict=True)
        ]
        counts = Counter(kinds)
        for position, case in self._ids.items():
            kind = kinds[number := questions.number_of[position]]
            if kind and len(examples[kind]) < _MOST_EXAMPLES:
                examples[kind].setdefault(number, case)
        return Repeated(
            always=counts["always"],
            sometimes=counts["sometimes"],
            never=counts["never"],
            always_examples=tuple(examples["always"].values()),
            sometimes_examples=tuple(examples["sometimes"].values()),
        )

    def _leads(self, questions: "_Units", tools: set[str], alpha: float) -> list[Pattern]:
        """Tools that stand out among the results, but on too few questions to be patterns."""
        leads = []
        for tool in sorted(tools):
            lead = self._pattern(questions, ("tool", tool), set(), 1.0)
            p = excess_p_value(lead.failed, lead.total, self._failed.total(), self._graded.total())
            leads += [replace(lead, p_value=p)] if p <= alpha / len(self._tools) else []
        return sorted(leads, key=lambda lead: lead.p_value)[:MOST_PATTERNS]

    def _callers(self, tool: str, questions: "_Units") -> set[int]:
        calls: Counter[int] = Counter()
        for (position, _), count in self._tools[tool].items():
            calls[questions.number_of[position]] += count
        return {number for number, count in calls.items() if 2 * count >= questions.graded[number]}

    def _pattern(
        self, questions: "_Units", trait: Trait, members: set[int], p_value: float
    ) -> Pattern:
        kind, value = trait
        if kind == "tool":
            calls = self._tools[value]
            failing = [position for position, failed in calls if failed]
            failed, total = sum(calls[position, True] for position in failing), calls.total()
        else:
            positions = [p for p, number in questions.number_of.items() if number in members]
            failing = [position for position in positions if self._failed[position]]
            failed = sum(self._failed[position] for position in failing)
            total = sum(self._graded[position] for position in positions)
        return Pattern(
            suite=self._suite,
            target=self._target,
            kind=kind,
            value=value,
            failed=failed,
            total=total,
            others_failed=self._failed.total() - failed,
            others_total=self._graded.total() - total,
            p_value=p_value,
            examples=tuple(self._ids[p] for p in failing[:_MOST_EXAMPLES]),
        )


class _Units:
    """What the test counts, numbered in case order. Texts are read twice rather than held."""

    def __init__(
        self, cases: Cases, key_of: dict[int, int], graded: Counter[int], failed: Counter[int]
    ) -> None:
        self._cases = cases
        numbers: dict[int, int] = {}
        self.number_of = {p: numbers.setdefault(key, len(numbers)) for p, key in key_of.items()}
        self.count = len(numbers)
        self.graded, self.failures = [0] * self.count, [0] * self.count
        for position, number in self.number_of.items():
            self.graded[number] += graded[position]
            self.failures[number] += failed[position]
        self.failing = {n for n, count in enumerate(self.failures) if 2 * count >= self.graded[n]}

    def patterns(
        self, reads: Callable[[str], bool], tools: dict[Trait, set[int]] | None, alpha: float
    ) -> Iterator[tuple[Trait, set[int], float]]:
        """Each with who has it, and its p-value. Without `tools`, only variables are tried."""
        members, p_values = self._candidates(reads, tools, alpha)
        return ((t, members[t], p_values[t]) for t in self._distinct(members, p_values, alpha))

    def _candidates(
        self, reads: Callable[[str], bool], tools: dict[Trait, set[int]] | None, alpha: float
    ) -> tuple[dict[Trait, set[int]], dict[Trait, float]]:
        sizes: dict[bool, Counter[Trait | str]] = {True: Counter(), False: Counter()}
        amounts: defaultdict[str, dict[int, float]] = defaultdict(dict)
        for number, asked, traits in self._each(reads, tools is not None):
            sizes[number in self.failing].update(traits)
            for name, amount in _amounts(asked):
                if reads(name):
                    amounts[name][number] = amount
        known = (tools or {}) | dict(_extremes(amounts))
        for trait, numbers in known.items():
            sizes[True][trait] = len(numbers & self.failing)
            sizes[False][trait] = len(numbers - self.failing)
        totals, failing = sizes[True] + sizes[False], len(self.failing)
        found: list[tuple[float, Trait | str]] = []
        # Words are thousands, and would leave the few other traits no share of `alpha`.
        families = ([t for t in totals if isinstance(t, kind)] for kind in (str, tuple))
        for family in families:
            counts = (totals[trait] for trait in family)
            least = (excess_p_value(min(n, failing), n, failing, self.count) for n in counts)
            level = level_for_each(least, alpha / 2)
            for tried in family:
                p = excess_p_value(sizes[True][tried], totals[tried], failing, self.count)
                found += [(p, tried)] if p <= level else []
        found.sort(key=lambda each: (isinstance(each[1], str), each[0]))
        p_values = {trait: p for p, trait in found[:_MOST_CANDIDATES]}
        members: dict[Trait | str, set[int]] = {trait: set() for trait in p_values}
        for trait, numbers in known.items():
            if trait in members:
                members[trait] = numbers
        wanted = members.keys() - known.keys()
        for number, _, traits in self._each(reads, tools is not None) if wanted else ():
            for each in traits & wanted:
                members[each].add(number)
        return (
            {_as_trait(trait): numbers for trait, numbers in members.items()},
            {_as_trait(trait): p for trait, p in p_values.items()},
        )

    def _distinct(
        self, members: dict[Trait, set[int]], p_values: dict[Trait, float], alpha: float
    ) -> Iterator[Trait]:
        """Strongest first, without those that only go along with one already told."""
        rest, left = set(range(self.count)), dict(p_values)
        level = alpha / max(1, len(left))
        for _ in range(MOST_PATTERNS):
            if not left:
                return
            # Of traits that tell about the same, a tag says more than a word.
            near = max(min(left.values()), 1e-300) ** 0.9
            best = min(
                (trait for trait, p in left.items() if p <= near),
                key=lambda trait: (
                    _KINDS.index(trait[0]),
                    left[trait],
                    -len(members[trait]),
                    trait,
                ),
            )
            yield best
            rest -= members[best]
            failing = self.failing & rest
            for trait in list(left):
                having = members[trait] & rest
                p = excess_p_value(len(having & failing), len(having), len(failing), len(rest))
                # All are beyond chance already. Words are many and overlap, so they must be again.
                # A tag is the user's own, and is told whatever else goes with it.
                if trait == best or p > {"word": level, "tag": 1}.get(trait[0], _STILL_TELLING):
                    del left[trait]

    def _each(
        self, reads: Callable[[str], bool], whole: bool
    ) -> Iterator[tuple[int, CaseInput, set[Trait | str]]]:
        """Each unit once, with its traits. A word stands bare, as there are very many."""
        done = 0
        for info, asked in self._cases():
            if self.number_of.get(info.position) == done:
                traits: set[Trait | str] = set()
                if whole:
                    traits.update(_words(_text(asked)), [("tag", tag) for tag in info.tags])
                    traits -= _EMPTY_WORDS
                for name, value in asked.traits.items():
                    if reads(name):
                        traits.add(("variable", f"{name} = {as_text(value)}"))
                yield done, asked, traits
                done += 1


def _extremes(amounts: dict[str, dict[int, float]]) -> Iterator[tuple[Trait, set[int]]]:
    """The highest and the lowest quarter of each amount."""
    for name, by_unit in amounts.items():
        ordered = sorted(by_unit.values())
        if len(set(ordered)) < _FEWEST_VALUES_TO_RANK:
            continue
        low, high = ordered[len(ordered) // 4], ordered[len(ordered) * 3 // 4]
        for sign, mark, beyond in (("<", low, low.__gt__), (">", high, high.__lt__)):
            trait: Trait = ("variable", f"{name} {sign} {mark:,.10g}")
            if name == _LENGTH:
                trait = ("length", f"{sign} {mark:,.0f} characters")
            yield trait, {number for number, amount in by_unit.items() if beyond(amount)}


def _as_trait(trait: Trait | str) -> Trait:
    return ("word", trait) if isinstance(trait, str) else trait


def _text(asked: CaseInput) -> str:
    said = [message.content for message in asked.messages if message.role == "user"]
    return " ".join(said or [v for v in asked.vars.values() if isinstance(v, str)])


def _words(text: str) -> list[str]:
    """In a script that has no spaces, each two letters stand for a word."""
    text = text[:_LONGEST_TEXT].casefold()
    return (
        _ASCII_WORD.findall(text)
        if text.isascii()
        else re.findall(_WORD, text) + re.findall(_PAIR, text)
    )


def _amounts(asked: CaseInput) -> Iterator[tuple[str, float]]:
    yield _LENGTH, float(len(_text(asked)))
    for name, value in asked.traits.items():
        if not isinstance(value, bool) and re.fullmatch(r"-?\d{1,15}(\.\d+)?", str(value)):
            yield name, float(value)
