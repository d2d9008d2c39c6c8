import json
from typing import Annotated

import typer

from clawspan.v1 import registry_pb2 as pb
from clawspan_cli import output, panels
from clawspan_cli.invocation import inert
from clawspan_cli.servers import calls
from clawspan_common.errors import InvalidArgument
from clawspan_common.json5.reading import parse

app = typer.Typer(
    name="config",
    help="Read and change the keys under `mcp`.",
    no_args_is_help=True,
    rich_help_panel=panels.SERVERS,
)

KeyPath = Annotated[str, typer.Argument(help="Such as mcp.apps.enabled.")]


@app.command()
def get(
    path: KeyPath,
    as_json: Annotated[bool, output.JSON_OPTION] = False,
    reveal: calls.Reveal = False,
) -> None:
    """Print a key's value."""
    answer = calls.ask(
        lambda registry, origin: registry.GetConfig(
            pb.GetConfigRequest(origin=origin, path=path, reveal=reveal)
        )
    )
    value = json.loads(answer.value_json)
    if isinstance(value, str) and not as_json:
        print(inert(value))
    else:
        output.print_json(value)


@app.command("set", context_settings={"ignore_unknown_options": True})
def set_key(
    path: KeyPath,
    value: Annotated[str, typer.Argument(help="JSON5, or else plain text.")],
    strict: Annotated[
        bool, typer.Option("--strict-json", "--json", help="Take nothing but JSON.")
    ] = False,
) -> None:
    """Set a key."""
    text = _strict(value) if strict else _lenient(value)
    answer = calls.ask(
        lambda registry, origin: registry.SetConfig(
            pb.SetConfigRequest(origin=origin, path=path, value_json=text)
        )
    )
    calls.confirm(f"Set {path} in", answer.saved)


@app.command()
def unset(path: KeyPath) -> None:
    """Remove a key."""
    answer = calls.ask(
        lambda registry, origin: registry.UnsetConfig(
            pb.UnsetConfigRequest(origin=origin, path=path)
        )
    )
    calls.confirm(f"Removed {path} from", answer.saved)


def _strict(value: str) -> str:
    try:
        json.loads(value)
    except (ValueError, RecursionError):
        raise InvalidArgument(
            "The value is not valid JSON. Put text in double quotes, or leave out --strict-json."
        ) from None
    return value


def _lenient(value: str) -> str:
    try:
        parse(value, "The value")
    except InvalidArgument:
        return json.dumps(value)
    return value
