"""Looking through a target and the targets inside it."""

from evalrun import providers
from evalrun.core.plan import TargetSpec, walk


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
