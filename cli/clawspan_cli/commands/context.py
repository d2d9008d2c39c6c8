import re
from pathlib import Path
from typing import Annotated, Any

import typer

from clawspan_cli import contexts, output, panels
from clawspan_cli.contexts import ADDRESSES, LOCAL, Contexts
from clawspan_cli.invocation import warn
from clawspan_common.errors import InvalidArgument
from clawspan_common.rpc.endpoints import GRPC_SERVICES, Endpoint
from clawspan_common.settings import PREFIX, read_secret_file, setting

app = typer.Typer(
    name="context",
    help="Name deployments, and choose the one that commands go to.",
    no_args_is_help=True,
    rich_help_panel=panels.RUNNING,
)

Name = Annotated[str, typer.Argument(help="The context's name.")]


def _address(what: str) -> Any:
    return typer.Option(metavar="HOST:PORT", help=f"Where {what}; several with commas.")


def _file(meaning: str) -> Any:
    return typer.Option(exists=True, dir_okay=False, help=meaning)


@app.command()
def add(
    name: Name,
    remote: Annotated[str, _address("all three services are")] = "",
    bridge: Annotated[str, _address("the bridge is")] = "",
    registry: Annotated[str, _address("the registry is")] = "",
    oauth: Annotated[str, _address("the oauth service is")] = "",
    token_file: Annotated[Path | None, _file("Your token. Read at each use.")] = None,
    ca_file: Annotated[
        Path | None, _file("The authority that signed the services' certificate.")
    ] = None,
    cert_file: Annotated[Path | None, _file("Your certificate, for mutual TLS.")] = None,
    key_file: Annotated[Path | None, _file("The key of your certificate.")] = None,
    server_name: Annotated[str, typer.Option(help="The name in the services' certificate.")] = "",
    mesh: Annotated[bool, typer.Option("--mesh", help="A mesh encrypts, so use no TLS.")] = False,
) -> None:
    """Save a deployment under a name, replacing one of that name."""
    if name == LOCAL or not re.fullmatch(r"\w[\w.@-]{0,63}", name):
        raise InvalidArgument(
            f"{name!r} cannot name a context. Use up to 64 letters, digits, dots, dashes and "
            f"underscores, other than {LOCAL!r}."
        )
    if not (remote or (bridge and registry and oauth)):
        raise InvalidArgument("Give --remote, or each of --bridge, --registry and --oauth.")
    if bool(cert_file) != bool(key_file):
        raise InvalidArgument("Give both --cert-file and --key-file, or neither.")
    if token_file:
        read_secret_file(token_file, "--token-file")
    given = zip(ADDRESSES, (remote, bridge, registry, oauth), strict=True)
    settings = {key: _checked(address) for key, address in given if address}
    files = {"TOKEN": token_file, "TLS_CA": ca_file, "TLS_CERT": cert_file, "TLS_KEY": key_file}
    settings |= {f"{key}_FILE": str(path.absolute()) for key, path in files.items() if path}
    settings |= {"TLS_SERVER_NAME": server_name, "MESH_TLS": "true" * mesh}
    with contexts.editing() as book:
        verb = "Replaced" if name in book.saved else "Saved"
        book.saved[name] = {key: value for key, value in settings.items() if value}
    advice = "" if book.current == name else f" Switch to it with `clawspan context use {name}`."
    print(f"{verb} the context {name}.{advice}")


def _checked(address: str) -> str:
    return ",".join(Endpoint("", address).replicas())


@app.command()
def use(name: Name) -> None:
    """Send later commands to a deployment, or with `local` to this machine."""
    with contexts.editing() as book:
        book.settings(name)
        book.current = name
    print(f"Switched to the context {name}.")
    if overriding := next(filter(setting, ("CONTEXT", *ADDRESSES)), None):
        warn(f"{PREFIX}{overriding} is set, and wins over it. Unset it.")


@app.command("list")
def list_(as_json: Annotated[bool, output.JSON_OPTION] = False) -> None:
    """List the contexts, with a star at the current one."""
    book = Contexts()
    addresses = {name: _addresses(book.settings(name)) for name in (LOCAL, *book.saved)}
    if as_json:
        listed = [{"name": name, **found} for name, found in addresses.items()]
        output.print_json({"current": book.current, "contexts": listed})
        return
    rows = [
        ("*" * (name == book.current), name, " ".join(dict.fromkeys(at.values())) or "this machine")
        for name, at in addresses.items()
    ]
    output.print_table(("Current", "Name", "Address"), rows)


def _addresses(settings: dict[str, str]) -> dict[str, str]:
    found = {name: settings.get(name.upper()) or settings.get("REMOTE") for name in GRPC_SERVICES}
    return {name: address for name, address in found.items() if address}


@app.command()
def remove(name: Name) -> None:
    """Forget a context. The deployment is not touched."""
    if name == LOCAL:
        raise InvalidArgument(f"The context {LOCAL} is this machine, and cannot be removed.")
    with contexts.editing() as book:
        book.settings(name)
        del book.saved[name]
        if was_current := book.current == name:
            book.current = LOCAL
    print(f"Removed the context {name}." + " Commands now work on this machine." * was_current)
