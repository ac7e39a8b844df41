"""Laying a target's own prompt, model and parameters over a request."""

from typing import cast

from msgspec.structs import replace

from evalrun.core import threads
from evalrun.core.calls import Request
from evalrun.core.plan import TargetSpec
from evalrun.core.prompts import reprompt
from evalrun.core.templates import TemplateError
from evalrun.targets.failures import Failure


async def with_own_prompt(spec: TargetSpec, request: Request) -> Request:
    """The very same request when the target has no prompt of its own. Raises Failure."""
    if not (spec.system or spec.prompt):
        return request

    def build() -> Request:
        return replace(request, messages=reprompt(request, spec.system, spec.prompt))

    try:
        if not any(prompt and prompt.function for prompt in (spec.system, spec.prompt)):
            return build()
        built, raised = await threads.run(build, spec.timeout)
        if raised:
            raise raised
    except TemplateError as error:
        raise Failure(f"the prompt of {spec.name} cannot be built: {error}") from None
    except TimeoutError:
        raise Failure(f"the prompt of {spec.name} timed out after {spec.timeout:g}s") from None
    return cast(Request, built)


def with_own_settings(spec: TargetSpec, request: Request) -> Request:
    return replace(request, model=spec.model or request.model, params=spec.params | request.params)
