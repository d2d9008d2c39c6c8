"""A definition as the oauth service needs it."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from clawspan.v1 import oauth_secrets_pb2
from clawspan.v1.oauth_pb2 import LoginTarget
from clawspan.v1.origin_pb2 import Origin
from clawspan_common.openclaw.paths import user_path
from clawspan_common.rpc.access import Caller
from clawspan_common.rpc.peers import Peers
from clawspan_registry.agents import agent_folder
from clawspan_registry.definitions.definition import Definition
from clawspan_registry.definitions.snapshot import Snapshot, secret_names

if TYPE_CHECKING:
    from clawspan.v1.oauth_secrets_pb2_grpc import SecretServiceAsyncStub


def is_per_requester(definition: Definition) -> bool:
    return definition.oauth.get("identity") == "per-requester"


def naming_part(definition: Definition) -> Definition:
    """Only what tells one login from another, so that an unset header is no obstacle."""
    entry = {key: value for key, value in definition.entry.items() if key in ("url", "oauth")}
    return replace(definition, entry=entry)


def profile_folder(definition: Definition, snapshot: Snapshot, agent: str) -> str:
    """Where `oauth.authProfileId` is looked up first. Without `agent`, for the default one."""
    if not definition.oauth.get("authProfileId"):
        return ""
    origin = snapshot.host.origin
    configured, usual = agent_folder(snapshot.config, agent)
    chosen = ("" if agent else origin.env.get("OPENCLAW_AGENT_DIR", "").strip()) or configured
    return str(user_path(chosen, origin)) if chosen else usual


def login_target(
    definition: Definition, snapshot: Snapshot, caller: Caller, agent: str = ""
) -> LoginTarget:
    """`definition` is expanded."""
    oauth, location = definition.oauth, Path(snapshot.location)

    def path(text: str) -> str:
        return text and str(user_path(text, snapshot.host.origin))

    return LoginTarget(
        server=definition.name,
        url=definition.url,
        requester=caller.name if is_per_requester(definition) else "",
        scope=oauth.get("scope", ""),
        redirect_url=oauth.get("redirectUrl", "").strip(),
        client_metadata_url=oauth.get("clientMetadataUrl", "").strip(),
        auth_profile_id=oauth.get("authProfileId", "").strip(),
        agent_folder=profile_folder(definition, snapshot, agent),
        headers={k: v for k, v in definition.headers.items() if k.lower() != "authorization"},
        skip_tls_verify=not definition.ssl_verify,
        client_cert_path=path(definition.client_cert),
        client_key_path=path(definition.client_key),
        config_path=str(location.resolve()) if location.is_absolute() else "",
    )


def login_origin(peers: Peers, origin: Origin | None) -> Origin | None:
    """An environment is sent to no other host."""
    return origin if peers.is_local("oauth") else None


async def resolved_target(
    definition: Definition, snapshot: Snapshot, peers: Peers, caller: Caller
) -> LoginTarget:
    """`login_target` for a definition that is not expanded yet."""
    secrets = await fetch_secrets(peers, secret_names(definition))
    return login_target(snapshot.expanded(definition, secrets), snapshot, caller)


async def fetch_secrets(peers: Peers, names: list[str]) -> dict[str, str]:
    if not names:
        return {}
    secrets: SecretServiceAsyncStub = peers.client(oauth_secrets_pb2)
    request = oauth_secrets_pb2.ResolveSecretsRequest(names=names)
    return dict((await secrets.ResolveSecrets(request)).values)
