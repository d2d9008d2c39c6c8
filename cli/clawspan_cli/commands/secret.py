from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from clawspan.v1 import oauth_secrets_pb2 as pb
from clawspan_cli import oneshot, output, panels
from clawspan_cli.invocation import warn
from clawspan_common.errors import InvalidArgument
from clawspan_common.rpc.peers import Peers
from clawspan_common.settings import read_secret_file

if TYPE_CHECKING:
    from clawspan.v1.oauth_secrets_pb2_grpc import SecretServiceAsyncStub

app = typer.Typer(
    name="secret",
    help="Keep values encrypted, for use as ${secret:NAME} in a server's definition.",
    rich_help_panel=panels.LOGINS,
    no_args_is_help=True,
)

Name = Annotated[str, typer.Argument(help="Letters, digits, `_`, `.` and `-`.")]
#: Far above the service's limit, which it states itself.
MAX_INPUT_BYTES = 1 << 20


def _stub(peers: Peers) -> SecretServiceAsyncStub:
    stub: SecretServiceAsyncStub = peers.client(pb)
    return stub


def _value(argument: str | None, from_file: str) -> str:
    if from_file and argument is not None:
        raise InvalidArgument("Give the value or --from-file, not both.")
    if from_file:
        return read_secret_file(from_file, "--from-file")
    if argument not in (None, "-"):
        warn("A value on the command line stays in your shell's history. Stdin is safer.")
        return argument or ""
    if sys.stdin.isatty():
        return str(typer.prompt("Value", hide_input=True, err=True)).strip()
    return sys.stdin.buffer.read(MAX_INPUT_BYTES).decode("utf-8-sig").strip()


@app.command("set")
def set_(
    name: Name,
    value: Annotated[str | None, typer.Argument(help="Prefer stdin, or the prompt.")] = None,
    from_file: Annotated[str, typer.Option(metavar="FILE", help="Holds the value.")] = "",
) -> None:
    """Save a secret. Its value comes from stdin, a prompt or a file."""
    try:
        request = pb.SetSecretRequest(name=name, value=_value(value, from_file))
    except UnicodeError:
        raise InvalidArgument("The value is not UTF-8 text. Encode it, as with base64.") from None
    if oneshot.run(lambda peers: _stub(peers).SetSecret(request)).replaced:
        print(f"Replaced the secret {name}. Running servers get it after `clawspan reload`.")
    else:
        print(f"Saved the secret {name}. Use it as ${{secret:{name}}}.")


@app.command("list")
def list_(as_json: Annotated[bool, output.JSON_OPTION] = False) -> None:
    """List the secrets' names. No command shows a value."""
    found = oneshot.run(lambda peers: _stub(peers).ListSecrets(pb.ListSecretsRequest())).secrets
    rows = [(secret.name, secret.update_time.ToJsonString()) for secret in found]
    if as_json:
        output.print_json({"secrets": [{"name": name, "updatedAt": at} for name, at in rows]})
    elif rows:
        output.print_table(("Name", "Updated"), rows)
    else:
        print("No secrets are saved. `clawspan secret set NAME` saves one.")


@app.command()
def unset(name: Name) -> None:
    """Remove a secret."""
    oneshot.run(lambda peers: _stub(peers).UnsetSecret(pb.UnsetSecretRequest(name=name)))
    print(f"Removed the secret {name}.")


@app.command()
def rotate_key() -> None:
    """Encrypt every secret, login and Gateway credential under a new key."""
    done = oneshot.run(lambda peers: _stub(peers).RotateKey(pb.RotateKeyRequest()))
    if done.key_generated:
        print(f"Made a new key. Records encrypted with it: {done.resealed}.")
    else:
        print(
            f"Records moved to the first key in CLAWSPAN_SECRET_KEY: {done.resealed}. "
            "Any other keys in it can be removed now."
        )
