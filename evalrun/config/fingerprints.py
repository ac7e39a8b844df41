"""Hashes of targets and checks that are the same on every machine: no paths, places or keys."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from evalrun import providers, workers
from evalrun.checks import KINDS, check_for
from evalrun.config.environment import without_credentials
from evalrun.config.origin import command_files
from evalrun.config.prompts import prompt_identity
from evalrun.core.codec import digest
from evalrun.core.plan import CheckSpec, TargetSpec

# The endpoint stands for `base_url`.
_NO_BEARING_ON_ANSWERS = ("api_key_env", "stream", "base_url", "processes")


class Fingerprints:
    def __init__(self, judges: Mapping[str, TargetSpec]) -> None:
        self._judges = judges
        self._code: dict[Any, str] = {}

    def of_target(self, spec: TargetSpec) -> str:
        own = (spec.params, prompt_identity(spec.system), prompt_identity(spec.prompt))
        if combo := spec.combo:
            members = [member.fingerprint for member in combo.members]
            if combo.strategy == "cost-optimized":  # Prices decide who answers.
                members += [digest(member.price) for member in combo.members]
            accept = self.of_checks(combo.accept)
            fuser = combo.fuser and combo.fuser.fingerprint
            routing = (combo.strategy, combo.weights, accept, combo.extract, combo.quorum, fuser)
            return digest(own, members, (*routing, *combo.routes.items()))
        settings = {
            key: value if key in ("answers", "body") else without_credentials(key, value)
            for key, value in spec.settings.items()
            if key not in _NO_BEARING_ON_ANSWERS
        }
        if spec.version:
            settings["version"] = spec.version
        if "function" in settings:
            settings["function"] = self._of_function(settings["function"])
        if spec.provider == "http" and "transform" in settings:
            settings["transform"] = self._of_function(spec.settings["transform"])
        for key in settings.keys() & {"command", "start"}:
            settings[key] = self._of_command(settings[key], spec.folder)
        # A provider's endpoint for the user's own code may be its absolute path.
        is_local = "function" in settings or "command" in settings
        endpoint = "" if is_local else providers.describe(spec).endpoint
        return digest(
            own, spec.provider, spec.model, without_credentials("url", endpoint), settings
        )

    def of_judge(self, name: str) -> str:
        return self._judges[name].fingerprint if name in self._judges else ""

    def of_checks(self, specs: Iterable[CheckSpec]) -> list[Any]:
        """Data to hash, with all that decides each check's grade."""
        found = []
        for spec in specs:
            value, options = spec.value, spec.options and self._of_options(spec)
            code = check_for(spec.kind).code
            if code == "function" and isinstance(value, str):
                # A check may import the application, whose changes are what is under test.
                value = self._of_function(value, nearby_only=True)
            elif code == "command":
                value = self._of_command(value, options.pop("folder"))
            own = spec.kind, value, options, spec.weight, spec.gate, spec.extract, spec.field
            children = spec.children and self.of_checks(spec.children)
            found.append((own, children, spec.judges and self._of_panel(spec.judges)))
        return found

    def _of_panel(self, names: tuple[str, ...]) -> list[str]:
        return [self._judges[name].fingerprint for name in names if name in self._judges]

    def _of_options(self, spec: CheckSpec) -> dict[str, Any]:
        options = dict(spec.options)
        if options.get("ignore_typography") is False:
            # Baselines of format 1 hold this comparison under the hash that lacks the option.
            del options["ignore_typography"]
        for key in options.keys() & check_for(spec.kind).paths:
            options[key] = self._of_path(Path(options[key]))
        if "files" in options and spec.kind in KINDS:
            options["files"] = [self._of_code(Path(name)) for name in options["files"]]
        if "transform" in options and spec.kind in KINDS:
            options["transform"] = self._of_function(options["transform"], nearby_only=True)
        return options

    def _of_function(self, reference: str, *, nearby_only: bool = False) -> str:
        if (key := (reference, nearby_only)) not in self._code:
            self._code[key] = workers.current().fingerprint(reference, nearby_only=nearby_only)
        return self._code[key]

    def _of_command(self, command: list[str], folder: str) -> str:
        scripts = command_files(command, Path(folder))
        return digest(command, [self._of_path(script) for script in scripts])

    def _of_code(self, file: Path) -> str:
        if (key := (file, "with imports")) not in self._code:
            imports = workers.current().imported_by(file)
            nearby = [file, *(each for each in imports if each.is_relative_to(file.parent))]
            self._code[key] = digest([self._of_path(each) for each in nearby])
        return self._code[key]

    def _of_path(self, path: Path) -> str:
        if path not in self._code:
            self._code[path] = _of_file(path)
        return self._code[path]


def _of_file(path: Path) -> str:
    try:
        return digest(path.read_bytes().replace(b"\r\n", b"\n"))
    except OSError:  # A program may be runnable and yet not readable.
        return ""
