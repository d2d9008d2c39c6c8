"""Templates. Every value is escaped, and none is ever marked as safe."""

import hashlib
import json
import shlex
import sys
import unicodedata
from collections.abc import Mapping
from datetime import UTC, datetime

import jinja2
from starlette.responses import HTMLResponse

from clawspan_common import VERSION
from clawspan_common.rpc.access import Scope


def element_id(*names: str) -> str:
    """An id for the element about something whose name may hold any character."""
    return "x" + hashlib.blake2s(repr(names).encode(), digest_size=8).hexdigest()


def command(verb: str, name: str, *options: str) -> str:
    """A command about a server, for a POSIX shell."""
    return shlex.join(["clawspan", verb, *options, *["--"] * name.startswith("-"), name])


def visible(text: str) -> str:
    """Spell out what is invisible or reorders text, so that a command reads as it would run."""
    return "".join(
        ascii(char)[1:-1]
        if char not in "\n\t" and unicodedata.category(char) in ("Cc", "Cf")
        else char
        for char in text
    )


def parsed(document: str) -> object:
    """To be shown. A number that is too long for Python to convert becomes text."""
    limit = sys.int_info.default_max_str_digits
    return json.loads(document, parse_int=lambda text: int(text) if len(text) < limit else text)


def indented(document: str) -> str:
    return json.dumps(parsed(document), indent=2, ensure_ascii=False)


def _instant(milliseconds: int) -> str:
    try:
        return datetime.fromtimestamp(milliseconds / 1000, UTC).isoformat(timespec="seconds")
    except (ValueError, OverflowError, OSError):  # Another program's clock can say anything.
        return ""


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("clawspan_web"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals.update(element_id=element_id, command=command, version=VERSION, Scope=Scope)
_templates.filters.update(visible=visible, indented=indented, instant=_instant)


def render_page(
    name: str, status: int = 200, headers: Mapping[str, str] | None = None, /, **values: object
) -> HTMLResponse:
    html = _templates.get_template(f"{name}.html").render(values)
    return HTMLResponse(html.encode(errors="replace"), status, headers)


def render_part(name: str, macro: str, /, *values: object) -> str:
    """One macro of `templates/parts/NAME.html`, to take an element's place in a page."""
    return str(getattr(_templates.get_template(f"parts/{name}.html").module, macro)(*values))
