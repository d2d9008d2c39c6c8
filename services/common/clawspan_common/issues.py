"""Faults in a document, each with its place."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from clawspan_common.errors import InvalidArgument

ROOT = "<root>"
#: The issues of one error travel in gRPC's headers, where room is short.
MAX_ISSUES_BYTES = 1400
MAX_PART_CHARS = 300


class Issue(NamedTuple):
    #: Dotted, as in `mcp.servers.docs.url`.
    path: str
    message: str

    def __str__(self) -> str:
        return self.message if self.path == ROOT else f"{self.path} {self.message}"


def invalid(heading: str, issues: Sequence[Issue], **details: str) -> InvalidArgument:
    """An error that lists as many issues as fit, for people and, in `issues`, for programs."""
    shown = [Issue(*(part[:MAX_PART_CHARS] for part in issue)) for issue in issues[:20]]
    while len(shown) > 1 and len(_encoded(shown).encode()) > MAX_ISSUES_BYTES:
        shown.pop()
    lines = [
        *map(str, shown),
        *[f"and {len(issues) - len(shown)} more"] * (len(issues) > len(shown)),
    ]
    message = f"{heading}: {'; '.join(lines)}."
    return InvalidArgument(message, reason="INVALID_CONFIG", issues=_encoded(shown), **details)


def _encoded(issues: Sequence[Issue]) -> str:
    return json.dumps([issue._asdict() for issue in issues], ensure_ascii=False)
