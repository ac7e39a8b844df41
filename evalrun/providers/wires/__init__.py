"""The protocols of model APIs. Each is imported when it is first spoken."""

from importlib import import_module
from typing import TYPE_CHECKING

from evalrun.providers.vendors import Vendor

if TYPE_CHECKING:
    from evalrun.providers.wires.base import Wire


def wire_for(api: str, vendor: Vendor | None = None, own_host: bool = False) -> "Wire":
    """It holds no connection or key, so it can also read what others sent."""
    vendor = vendor or Vendor()
    module, _, name = vendor.wires.get(api, f"{api}:{api.capitalize()}").partition(":")
    wire: type[Wire] = getattr(import_module(f"{__name__}.{module}"), name)
    return wire(vendor, own_host)
