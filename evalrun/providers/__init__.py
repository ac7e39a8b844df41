"""What answers: model APIs, the user's own code and services, and recorded answers.

A provider makes one attempt. Retries, limits, deadlines and prices belong to `targets`.
"""

from evalrun.providers.base import Description, Provider
from evalrun.providers.registry import NAMES, create, describe, templates, validate

__all__ = ["NAMES", "Description", "Provider", "create", "describe", "templates", "validate"]
