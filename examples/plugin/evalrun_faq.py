"""A provider that answers from a list of questions, and a check on the links in an answer."""

import re
from difflib import get_close_matches
from urllib.parse import urlsplit

from evalrun import Request, TargetSpec


class Faq:
    """Gives the answer to the closest known question: a floor that a model should beat."""

    schema = {
        "properties": {
            "entries": {"type": "object", "additionalProperties": {"type": "string"}},
            "cutoff": {"type": "number", "minimum": 0, "maximum": 1},
        },
        "required": ["entries"],
    }

    def __init__(self, spec: TargetSpec) -> None:
        self.entries = spec.settings["entries"]
        self.cutoff = spec.settings.get("cutoff", 0.6)

    async def ask(self, request: Request) -> dict:
        question = request.messages[-1].content
        known = get_close_matches(question, self.entries, n=1, cutoff=self.cutoff)
        return {"output": self.entries[known[0]] if known else "I do not know.", "context": known}


def links_only_to(answer: str, hosts: list[str], subdomains: bool = False) -> dict:
    """Pass when every link in the answer leads to one of `hosts`."""
    links = re.findall(r"https?://[^\s<>\"')\]]+", answer, re.IGNORECASE)
    linked = {urlsplit(link.rstrip(".,;:!?")).hostname or "" for link in links}
    parents = tuple(f".{host}" for host in hosts) if subdomains else ()
    others = sorted(host for host in linked if host not in hosts and not host.endswith(parents))
    return {"pass": not others, "reason": f"it links to {', '.join(others)}" if others else ""}


links_only_to.schema = {
    "value": {"type": "array", "items": {"type": "string"}, "minItems": 1},
    "options": {"subdomains": {"type": "boolean"}},
}
