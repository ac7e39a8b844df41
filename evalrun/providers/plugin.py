"""Providers that other packages add, behind the same face as the built-in ones."""

from evalrun.core import plugins
from evalrun.core.calls import Answer, Request
from evalrun.core.errors import TargetError, UsageError
from evalrun.core.plan import TargetSpec
from evalrun.providers.base import Description, Provider
from evalrun.providers.outputs import answer_from
from evalrun.providers.urls import is_secret_name


def provider_class(name: str) -> type[Provider]:
    theirs = plugins.load("evalrun.providers", name)
    schema = getattr(theirs, "schema", {})

    class Plugin(Provider):
        takes = tuple(schema.get("properties", ()))
        requires = tuple(schema.get("required", ()))

        def __init__(self, spec: TargetSpec) -> None:
            super().__init__(spec)
            try:
                self._inner = theirs(spec)
            except Exception as error:
                raise UsageError(
                    f"the plug-in '{name}' cannot start: {error!r}", spec.place
                ) from None

        @classmethod
        def describe(cls, spec: TargetSpec) -> Description:
            secrets = (
                value
                for key, value in spec.settings.items()
                if isinstance(value, str) and is_secret_name(key)
            )
            return Description(kind=getattr(theirs, "kind", "code"), secrets=tuple(secrets))

        async def ask(self, request: Request) -> Answer:
            try:
                returned = await self._inner.ask(request)
            except TargetError:
                raise
            except Exception as error:
                raise TargetError(f"the plug-in '{name}' raised {error!r}") from None
            if isinstance(returned, Answer):
                return returned
            return answer_from(returned, f"the plug-in '{name}'")

        async def aclose(self) -> None:
            if hasattr(self._inner, "aclose"):
                await self._inner.aclose()

    return Plugin
