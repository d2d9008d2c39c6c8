"""From the flags that name a Gateway to the selection that the bridge takes."""

from collections.abc import Iterable
from itertools import chain

from clawspan.v1.bridge_gateways_pb2 import GatewayAddress, GatewaySelection
from clawspan.v1.origin_pb2 import Origin
from clawspan_cli.invocation import comma_list
from clawspan_common.errors import InvalidArgument
from clawspan_common.settings import read_secret_file


def secret(flag: str, value: str | None, path: str | None) -> str:
    """The value of `--token` or of `--token-file`, and likewise for the password."""
    if value and path:
        raise InvalidArgument(f"Use {flag} or {flag}-file, not both.")
    return read_secret_file(path, f"{flag}-file") if path else (value or "").strip()


def selection(
    names: Iterable[str], origin: Origin | None, address: GatewayAddress | None = None
) -> GatewaySelection:
    """`names` are the values of `--gateway`, each of which may be a list with commas."""
    lists = list(map(comma_list, names))
    if not all(lists):  # No name would select every Gateway.
        raise InvalidArgument("--gateway needs a name. `clawspan gateway list` shows the names.")
    return GatewaySelection(names=chain(*lists), origin=origin, address=address)
