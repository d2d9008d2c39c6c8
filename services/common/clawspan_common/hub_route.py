"""How another program on this machine starts a hub that sees what this process sees."""

import re
import sys
from pathlib import Path
from urllib.parse import urlsplit

from clawspan.v1.origin_pb2 import Origin
from clawspan.v1.registry_clients_pb2 import HubRoute
from clawspan_common.errors import InvalidArgument
from clawspan_common.openclaw.paths import locate, user_path
from clawspan_common.settings import PREFIX, state_dir

_PLAIN = re.compile(
    rf"{PREFIX}(CONTEXT|REMOTE|REGISTRY|OAUTH|REDIS_NAMESPACE|MESH_TLS|TLS_SERVER_NAME|PASS_ENV)"
    r"|OPENCLAW_INCLUDE_ROOTS"
)
_FILES = re.compile(rf"{PREFIX}(TOKEN|REDIS_URL|SECRET_KEY|TLS_(CA|CERT|KEY))_FILE")
#: These go into the entry as references, never as values.
_SECRET = re.compile(rf"{PREFIX}(TOKEN|REDIS_URL|SECRET_KEY)")


def local_route(origin: Origin, *, own_config: bool) -> HubRoute:
    """With `own_config`, the definitions are in the caller's `openclaw.json`."""
    env = {f"{PREFIX}STATE_DIR": str(state_dir()), f"{PREFIX}CONTEXT": "local"}
    if own_config:
        paths = locate(origin)
        env |= {
            "OPENCLAW_STATE_DIR": str(paths.state_dir),
            "OPENCLAW_CONFIG_PATH": str(paths.config),
        }
    passed = origin.env.get(f"{PREFIX}PASS_ENV", "").replace(",", " ").split()
    for name, value in origin.env.items():
        if value and _PLAIN.fullmatch(name):
            env[name] = value
        elif value and _FILES.fullmatch(name):
            env[name] = str(user_path(value, origin))
        elif value and (_SECRET.fullmatch(name) or name in passed):
            env[name] = f"${{{name}}}"
    # A full path, since a desktop client or a service has a PATH of its own.
    script = Path(sys.executable).with_name("clawspan")
    if script.is_file():
        return HubRoute(command=str(script), env=env)
    return HubRoute(command=sys.executable, args=["-m", "clawspan_cli"], env=env)


def web_route(url: str) -> HubRoute:
    try:
        parts = urlsplit(url.strip())
        plain = not (parts.path.strip("/") or parts.query or parts.fragment or parts.username)
        if plain and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return HubRoute(url=f"{parts.scheme}://{parts.netloc}")
    except ValueError:
        pass
    raise InvalidArgument("Give the web service's origin alone, as in https://claws.example.com.")
