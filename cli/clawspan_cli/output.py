"""How commands print: JSON for programs, tables for terminals, plain columns for pipes."""

import json
import sys
from collections.abc import Iterable, Sequence

import typer

from clawspan_cli.invocation import STEERING, inert

JSON_OPTION = typer.Option("--json", help="Print JSON.")


def print_json(document: object) -> None:
    print(json.dumps(document, indent=2, ensure_ascii=False).translate(_JSON_ESCAPES))


def print_json_text(document: str) -> None:
    """Somebody else's JSON, whose numbers Python's would round."""
    import msgspec

    print(msgspec.json.format(document, indent=2).translate(_JSON_ESCAPES))


def print_json_line(document: object) -> None:
    """One of a stream of documents."""
    print(json.dumps(document, ensure_ascii=False).translate(_JSON_ESCAPES), flush=True)


#: `json` escapes the C0 controls, but not the others that a terminal obeys.
_JSON_ESCAPES = {code: f"\\u{code:04x}" for code in STEERING if code >= 0x7F}


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Cells stay text: neither markup nor control characters in them take effect."""
    cells = [[" ".join(inert(str(cell)).split()) for cell in row] for row in rows]
    if not sys.stdout.isatty():
        print("".join("\t".join(row) + "\n" for row in cells), end="")
        return
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, header_style="bold", pad_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in cells:
        table.add_row(*map(Text, row))
    Console().print(table)
