"""Provider names, and the class behind each, imported on use."""

from collections.abc import Iterator
from functools import cache
from importlib import import_module

from evalrun.core.plan import TargetSpec
from evalrun.providers.base import Description, Problems, Provider
from evalrun.providers.vendors import VENDORS

_CLASSES = {
    **dict.fromkeys(VENDORS, "model_api:ModelApi"),
    "python": "function:Function",
    "http": "service:Service",
    "exec": "command:Command",
    "recorded": "recorded:Recorded",
    "echo": "echo:Echo",
}
NAMES = tuple(_CLASSES)


def describe(spec: TargetSpec) -> Description:
    return _class_of(spec.provider).describe(spec)


def validate(spec: TargetSpec) -> Problems:
    """The settings that are missing, do not apply or are wrong. It needs no key or network."""
    provider = _class_of(spec.provider)
    for key in spec.settings:
        if key not in provider.takes:
            written = "file" if key == "answers" else key
            yield written, f"'{written}' does not apply to the {spec.provider} provider"
    missing = [key for key in provider.requires if key not in spec.settings]
    for key in missing:
        yield key, f"the {spec.provider} provider needs '{key}'"
    if not missing:
        yield from provider.validate(spec)


def templates(spec: TargetSpec) -> Iterator[str]:
    """The templates in the settings, each of which must render for every case."""
    return _class_of(spec.provider).templates(spec)


def create(spec: TargetSpec) -> Provider:
    return _class_of(spec.provider)(spec)


@cache
def _class_of(name: str) -> type[Provider]:
    if name not in _CLASSES:
        from evalrun.providers.plugin import provider_class

        return provider_class(name)
    module, _, attribute = _CLASSES[name].partition(":")
    found: type[Provider] = getattr(import_module(f"evalrun.providers.{module}"), attribute)
    return found
