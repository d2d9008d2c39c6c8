"""JavaScript cuts strings in the middle of an emoji. Its peers take that; our parsers do not."""

import re

#: An escape that is fine, or else (in the group) half of a surrogate pair.
_ESCAPE = re.compile(rb"(?i)\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w|(\\ud[89a-f]\w\w)")


def without_half_pairs(document: bytes) -> bytes:
    """The JSON with U+FFFD for each half, and as long as before."""
    return _ESCAPE.sub(lambda found: rb"\ufffd" if found[1] else found[0], document)
