"""Targets in all their forms as TargetSpecs: shorthand, names, settings and combos."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from evalrun import checks, providers
from evalrun.config.checks import (
    as_number,
    check_specs,
    check_variables,
    refuse_bad_extract,
    refuse_invalid,
)
from evalrun.config.document.nodes import Map, Mistakes, Seq, bare, entries
from evalrun.config.document.schema import conform, keys_of
from evalrun.config.environment import Expansion
from evalrun.config.fingerprints import Fingerprints
from evalrun.config.matrix import Variant, variants
from evalrun.config.origin import Origin, command_files
from evalrun.config.prompts import Template, template_of, unrendered_in, variables_in
from evalrun.config.recorded import read_answers
from evalrun.config.target_keys import (
    COMBO_KEYS,
    OWN_KEYS,
    declared_form,
    idle_keys,
    misfits,
    weights_of,
)
from evalrun.core import plugins
from evalrun.core.calls import Message
from evalrun.core.errors import Mistake, Place, UsageError, did_you_mean
from evalrun.core.plan import Combo, Price, TargetSpec, walk
from evalrun.core.prompts import Prompt

MAX_COMBO_DEPTH = 16
MAX_COMBO_SIZE = 1000

_NO_TEMPLATES = ("model", "base_url", "params", "command", "start", "extract", "version")
_TOO_DEEP = f"combos nest more than {MAX_COMBO_DEPTH} deep"
_BROKEN = TargetSpec(name="", provider="echo")


class Needs(Struct):
    """What one target, its members aside, needs of the environment, of files and of cases."""

    unset: list[Mistake] = []
    files: set[Path] = set()
    templates: list[Template] = []
    accept_names: set[str] = set()
    traps: list[tuple[str, Mistake]] = []  # What is wrong if a case has a variable of this name.
    unclaimed: dict[str, Place] = {}  # The ids of recorded answers that no case has had yet.
    size: int = 1  # These two count its members in.
    depth: int = 0


class TargetReader:
    """The evalfile's targets and judges, and those that checks and the command line add.

    A target with a mistake is reported once, and stands as a harmless one from then on.
    """

    def __init__(self, evalfile: Map, origin: Origin) -> None:
        self.judges: dict[str, TargetSpec] = {}
        self.fingerprints = Fingerprints(self.judges)
        self.defaults: dict[str, tuple[Any, Place | None]] = {
            role: (evalfile[role], evalfile.where(role))
            for role in ("judge", "embedder", "user_model")
            if role in evalfile
        }
        written = evalfile.get("targets")
        self.origin, self._mistakes = origin, origin.mistakes
        self.matrices: dict[str, list[str]] = {}  # The names of the targets that each makes.
        self._variants: dict[str, tuple[str, Variant]] = {}
        self._written = self._spread(written if isinstance(written, Map) else Map(evalfile.place))
        self.names = list(self._written)
        self._declared: dict[str, TargetSpec] = {}
        self._needs: dict[tuple[str, str], Needs] = {}
        self._judge_names: dict[str, str] = {}
        self._under_way: list[str] = []

    def _spread(self, written: Map) -> Map:
        """The declared targets, with those that a matrix makes in its place."""
        spread = Map(written.place)
        for name, target in written.items():
            made = {name: target}
            if isinstance(target, Map) and "matrix" in target:
                made = {name: "echo"}  # It stands as a harmless one if it has a mistake.
                with self._mistakes.gathering():
                    found = list(variants(name, target))
                    made = {variant.name: variant.written for variant in found}
                    self._variants.update({variant.name: (name, variant) for variant in found})
                    self.matrices[name] = list(made)
            for each in made:
                if each in spread:
                    self._mistakes.add(f"a second target named '{each}'", written.where_key(name))
                spread[each] = made[each]
                spread.places[each] = written.where(name)
                spread.key_places[each] = written.where_key(name)
        return spread

    def each_of(self, names: Iterable[str]) -> tuple[str, ...]:
        """`names`, with the name of a matrix standing for all its targets."""
        return tuple(each for name in names for each in self.matrices.get(name, [name]))

    def spell_out(self, parent: Any, key: str) -> None:
        """Do the same, in place, for a key that takes the names of targets."""
        if self.matrices and isinstance(parent, Map) and key in parent.keys() - parent.faulty:
            names = Seq(parent.where(key))
            for name, place in entries(parent, key):
                for each in self.each_of([name]):
                    names.places[len(names)] = place
                    names.append(each)
            parent[key] = names

    def needs(self, spec: TargetSpec) -> Needs:
        return self._needs.get((spec.name, spec.fingerprint)) or Needs()

    def declared(self, name: str) -> TargetSpec:
        place = self._written.where_key(name)
        if name in self._under_way:
            cycle = " > ".join(
                [*filter(None, self._under_way[self._under_way.index(name) :]), name]
            )
            raise UsageError(f"this target contains itself: {cycle}", place)
        if name not in self._declared:
            written = self._written[name]
            spec = self.build(written, self._written.where(name), name)
            if name in self._variants:
                matrix, variant = self._variants[name]
                spec = replace(spec, matrix=matrix, factors=variant.factors)
            self._declared[name] = spec
        return self._declared[name]

    def build(
        self, written: Any, place: Place | None, name: str = "", origin: Origin | None = None
    ) -> TargetSpec:
        """Without a `name`, a target is called after what it is."""
        self._under_way.append(name)
        try:
            with self._mistakes.gathering():
                # A member that is given by name is two steps: the entry, then the target.
                if len(self._under_way) > 2 * MAX_COMBO_DEPTH + 1:
                    raise UsageError(_TOO_DEEP, place)
                return self._build(written, place, name, origin or self.origin)
            return replace(_BROKEN, name=name)
        finally:
            self._under_way.pop()

    def for_model(self, text: str, provider: str) -> TargetSpec:
        """A command-line name: a declared target, shorthand, or a model of `provider`."""
        if text in self._written:
            return self.declared(text)
        is_shorthand = text in ("echo", *self.matrices) or (
            ":" in text and is_provider(text.partition(":")[0])
        )
        return self.build(text if is_shorthand else f"{provider}:{text}", None, text)

    def for_outputs(self, outputs: str | Map) -> TargetSpec:
        source = Path(outputs).absolute() if isinstance(outputs, str) else outputs
        answers, places = read_answers(source, None, self._mistakes)
        spec = TargetSpec(name="outputs", provider="recorded", settings={"answers": answers})
        return self._finish(
            replace(spec, declared={"provider": "recorded"}), Needs(unclaimed=places)
        )

    def judge(self, role: str, written: Any, place: Place | None) -> str:
        if written is None:
            if role == "user_model" and role not in self.defaults:
                if "judge" in self.defaults:
                    return self.judge("judge", None, place)
                message = "a simulated user needs a top-level 'user_model', or a 'judge'"
                self._mistakes.add(message, place, "add user_model: openai:MODEL", like=role)
                return ""
            if role not in self.defaults:
                hint = f"add a top-level {role}, such as {role}: openai:MODEL"
                hint += ", or pass --judge" if role == "judge" else ""
                self._mistakes.add(f"this check needs a top-level '{role}'", place, hint, like=role)
                return ""
            written, place = self.defaults[role]
        key = repr(written)
        if key not in self._judge_names:
            spec = written if isinstance(written, TargetSpec) else self.build(written, place)
            name, needs = spec.name, self.needs(spec)
            while self.judges.get(name, spec).fingerprint != spec.fingerprint:
                name = f"{spec.name}#{len(self._judge_names) + name.count('#')}"
            self.judges[name], self._judge_names[key] = replace(spec, name=name), name
            self._needs[name, spec.fingerprint] = needs
            for idle in ("system", "prompt", "stream") if role == "embedder" else ():
                if spec.declared.get(idle):
                    self._mistakes.add(f"'{idle}' does not apply to an embedder", spec.place)
            if any(leaf.provider in providers.NAMES and lacks_model(leaf) for leaf in family(spec)):
                self._mistakes.add(f"the {role} '{spec.name}' names no model", place)
        return self._judge_names[key]

    def _build(self, written: Any, place: Place | None, name: str, origin: Origin) -> TargetSpec:
        if isinstance(written, str) and written:
            if written in self._written and written != name:
                spec = self.declared(written)
                renamed = replace(spec, name=name or spec.name)
                self._needs[renamed.name, spec.fingerprint] = self.needs(spec)
                return renamed
            if written in self.matrices:
                hint = f"name one of them, such as '{self.matrices[written][0]}'"
                raise UsageError(f"'{written}' is a matrix of targets", place, hint)
            return self._from_shorthand(written, place, name)
        if not isinstance(written, Map):
            hint = "write provider:model, the name of a target, or a mapping with 'provider'"
            raise UsageError("this is not a target", place, hint)
        origin = Origin(origin.folder, origin.trust, self._mistakes)
        expansion, before = Expansion(), self._mistakes.count
        expanded = expansion.settings(written)
        needs = Needs([m for found in expansion.unset.values() for m in found], origin.files)
        waiting = expansion.unset.keys()
        if waiting:  # These stay as written where text will do, and are left out elsewhere.
            trial, _ = conform(expanded, "target_settings", written.place, Mistakes())
            for key in waiting & trial.faulty & keys_of("target_settings").keys():
                del expanded[key]
        settings, valid = conform(expanded, "target_settings", written.place, self._mistakes)
        if valid and waiting & {"provider", "combo", "function", "file"}:
            raise UsageError(needs.unset)  # Without these, nothing can be said of the target.
        if valid:
            self._mistakes.extend(misfits(settings))
            origin.resolve_prompts(settings)
            origin.resolve_checks(settings.get("accept", ()))
        if self._mistakes.count > before:
            for member, at in entries(written, "of"):
                self.build(member, at)
            return replace(_BROKEN, name=name)
        spec = self._from_settings(settings, name, origin, needs)
        if not spec.combo:
            for key, problem in providers.validate(spec):
                if key not in waiting:
                    self._mistakes.add(problem, settings.where_key(key))
        if self._mistakes.count == before:
            self._mistakes.extend(idle_keys(spec, settings, needs.templates))
            needs.traps += unrendered_in(settings, _NO_TEMPLATES)
        if self._mistakes.count > before:
            return replace(_BROKEN, name=name)
        return self._finish(replace(spec, declared=declared_form(written)), needs)

    def _from_shorthand(self, text: str, place: Place | None, name: str) -> TargetSpec:
        expansion = Expansion()
        filled = expansion.value(text, "model", place or Place(""))
        provider, _, model = filled.partition(":")
        unset = expansion.unset.get("model", [])
        if unset and filled.startswith("${"):
            provider, model = "openai", filled
        elif not is_provider(provider):
            known = [*providers.NAMES, *([] if model else self.names)]
            hint = did_you_mean(provider, [other for other in known if other != name])
            problem = f"unknown provider '{provider}'" if model else f"unknown target '{filled}'"
            raise UsageError(
                problem, place, hint or "name a declared target, or write provider:model"
            )
        spec = TargetSpec(
            name=name or str(filled),
            provider=provider,
            model=model.strip(),
            declared={"provider": provider} | ({"model": model} if model else {}),
            folder=str(self.origin.folder),
            place=place,
        )
        if problems := [Mistake(problem, place) for _, problem in providers.validate(spec)]:
            raise UsageError(problems)
        return self._finish(spec, Needs(unset))

    def _from_settings(self, written: Map, name: str, origin: Origin, needs: Needs) -> TargetSpec:
        provider, model = written.get("provider", "combo"), written.get("model", "")
        name = name or ":".join(filter(None, [written.get("combo", provider), model]))
        is_function = provider in ("python", "javascript") and "function" in written
        name += f":{written['function']}" if is_function and name == provider else ""
        settings = {k: bare(v) for k, v in written.items() if k not in (*OWN_KEYS, *COMBO_KEYS)}
        if is_function:
            place = written.where("function")
            settings["function"] = origin.function(settings["function"], place, None, provider)
        if provider == "http" and "transform" in settings:
            place, offered = written.where("transform"), ("status", "headers")
            settings["transform"] = origin.function(settings["transform"], place, offered)
        if provider == "recorded" and "file" in settings:
            place = written.where("file")
            path = origin.path(settings.pop("file"), place)
            settings["answers"], needs.unclaimed = read_answers(
                path, place, self._mistakes, settings.pop("encoding", None), settings.get("samples")
            )
        for key in ("command", "start"):
            needs.files.update(command_files(settings.get(key, []), origin.folder))
        system, prompt = (
            template_of(written, key, f"the {key} of target '{name}'", self._mistakes)
            for key in ("system", "prompt")
        )
        limits = ("timeout", "retries", "concurrency", "rpm", "tpm", "cache")
        spec = TargetSpec(
            name=name,
            provider=provider,
            model=model,
            settings=settings,
            folder=str(origin.folder),
            system=system.prompt if system else None,
            prompt=prompt.prompt if prompt else None,
            params=bare(written.get("params", {})),
            price=Price(**written["price"]) if "price" in written else None,
            combo=self._combo(written, origin, needs) if "combo" in written else None,
            version=written.get("version", "").strip(),
            place=written.place,
            **{k: as_number("target_settings", k, written[k]) for k in limits if k in written},
        )
        needs.templates += [template for template in (system, prompt) if template]
        for source in () if spec.combo else providers.templates(spec):
            place = next((written.where(k) for k in written if written[k] == source), written.place)
            names = variables_in(source, place, self._mistakes)
            as_prompt = Prompt(messages=(Message(role="user", content=source),))
            needs.templates.append(Template(as_prompt, names, f"target '{name}'", place))
        return spec

    def _combo(self, written: Map, origin: Origin, needs: Needs) -> Combo:
        members = [self.build(member, at, origin=origin) for member, at in entries(written, "of")]
        fuser = next(
            (self.build(j, at, origin=origin) for j, at in entries(written, "judge")), None
        )
        seen: dict[str, str] = {}
        for index, member in enumerate(members):
            if seen.setdefault(member.name, member.fingerprint) != member.fingerprint:
                members[index] = replace(member, name=f"{member.name}#{index + 1}")
                self._needs[members[index].name, member.fingerprint] = self.needs(member)
        inner = [self.needs(member) for member in [*members, fuser] if member]
        needs.size += sum(each.size for each in inner)
        needs.depth = 1 + max(each.depth for each in inner)
        if needs.depth > MAX_COMBO_DEPTH:
            raise UsageError(_TOO_DEEP, written.where_key("of"))
        if needs.size > MAX_COMBO_SIZE:
            message = f"this combo has more than {MAX_COMBO_SIZE:,} members, nested ones included"
            raise UsageError(message, written.where_key("of"))
        accept = check_specs(written.get("accept", ()), self)
        for check in accept:
            needs.accept_names |= check_variables(check, self._mistakes)
        refuse_invalid([c for c in accept if not any(checks.templates(c))], self._mistakes)
        if accept and not any(check.gate for check in accept):
            self._mistakes.add("every check here has gate: false", written.where_key("accept"))
        return Combo(
            strategy=written["combo"],
            members=tuple(members),
            weights=tuple(map(float, weights_of(written))),
            routes={
                tag: written["of"].index(name) for tag, name in written.get("routes", {}).items()
            },
            accept=accept,
            extract=refuse_bad_extract(written, self._mistakes),
            quorum=int(written.get("quorum", 0)),
            fuser=fuser,
        )

    def _finish(self, spec: TargetSpec, needs: Needs) -> TargetSpec:
        spec = replace(spec, fingerprint=self.fingerprints.of_target(spec))
        self._needs.setdefault((spec.name, spec.fingerprint), needs)
        return spec


def is_provider(name: str) -> bool:
    return name in providers.NAMES or name in plugins.names("evalrun.providers")


def family(spec: TargetSpec) -> list[TargetSpec]:
    """A target, and every target inside it."""
    inner = [*spec.combo.members, spec.combo.fuser] if spec.combo else []
    return [spec, *(part for member in inner if member for part in family(member))]


def judges_of(spec: TargetSpec) -> set[str]:
    """The judges that the cascades in a target call."""
    accepts = [check for part in family(spec) if part.combo for check in part.combo.accept]
    return {name for check in walk(accepts) for name in check.judges if name}


def lacks_model(spec: TargetSpec) -> bool:
    return not spec.combo and not spec.model and providers.describe(spec).kind == "api"
