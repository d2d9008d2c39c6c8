"""Finds a local caller's Gateway and credential as OpenClaw does."""

import hashlib
import re
import ssl
from pathlib import Path
from typing import Any

from clawspan.v1.bridge_gateways_pb2 import GatewayAddress
from clawspan.v1.origin_pb2 import Origin
from clawspan_bridge.gateway import secret_refs
from clawspan_bridge.gateway.address import Address, checked_address
from clawspan_common.errors import FailedPrecondition, InvalidArgument
from clawspan_common.mcp.jsonrpc import Json
from clawspan_common.openclaw.config import Config, load_config
from clawspan_common.settings import read_secret_file

DEFAULT_PORT = 18789
TRUST_NAMES = "OPENCLAW_ALLOW_INSECURE_PRIVATE_WS"
TOKEN, PASSWORD = "OPENCLAW_GATEWAY_TOKEN", "OPENCLAW_GATEWAY_PASSWORD"


class Finder:
    """Can be asked again, and then sees what has changed in the files. Its methods block."""

    def __init__(
        self, given: GatewayAddress, origin: Origin, token_file: str = "", password_file: str = ""
    ) -> None:
        self._given, self._origin = given, origin
        self._token_file, self._password_file = token_file, password_file
        #: A provider's command may prompt a person, so each is run once.
        self._command_results: dict[str, str] = {}
        #: Whether anything on this machine points to a Gateway, as of the last `find`.
        self.configured = True

    def find(self) -> Address:
        token, password = self._given.token, self._given.password
        if self._token_file and Path(self._token_file).is_file():  # Not so a shell's <(pipe).
            token = read_secret_file(self._token_file, "--token-file")
        if self._password_file and Path(self._password_file).is_file():
            password = read_secret_file(self._password_file, "--password-file")
        if not self._given.url:
            return self._from_config(load_config(self._origin), token, password)
        if not token and not password:
            raise InvalidArgument(
                "--url needs --token-file or --password-file: configured credentials are never "
                "sent to a URL given on the command line."
            )
        trusting = self._origin.env.get(TRUST_NAMES) == "1"
        pin = self._given.tls_fingerprint
        return checked_address(self._given.url, token, password, pin, trust_names=trusting)

    def _from_config(self, config: Config, token: str, password: str) -> Address:
        env = {name: value.strip() for name, value in config.variables.items()}
        remote = _value(config, "gateway.mode") == "remote"
        pin = remote and _value(config, "gateway.remote.tlsFingerprint")
        self.configured = "gateway" in config.raw or any(map(env.get, (TOKEN, PASSWORD)))
        if url := env.get("OPENCLAW_GATEWAY_URL"):
            if not token and not password:
                token, password = env.get(TOKEN, ""), env.get(PASSWORD, "")
            if not token and not password:
                raise InvalidArgument(
                    f"OPENCLAW_GATEWAY_URL needs {TOKEN} or {PASSWORD}: configured credentials "
                    "are never sent to another URL."
                )
        else:
            url = remote and _value(config, "gateway.remote.url")
            if not url:
                secure = _value(config, "gateway.tls.enabled") is True
                url = f"{'wss' if secure else 'ws'}://127.0.0.1:{self._port(config)}"
                pin = secure and _local_fingerprint(config)
            if not token and not password:
                token, password = self._credentials(config, remote=remote)
        trusting = env.get(TRUST_NAMES) == "1"
        return checked_address(str(url), token, password, str(pin or ""), trust_names=trusting)

    def _port(self, config: Config) -> int:
        for port in (config.variables.get("OPENCLAW_GATEWAY_PORT"), _value(config, "gateway.port")):
            digits = str(port).strip().rpartition(":")[2]
            if digits.isdecimal() and 0 < int(digits) < 65536:
                return int(digits)
        profile = self._origin.profile or config.variables.get("OPENCLAW_PROFILE", "").strip()
        return profile_port(profile)

    def _credentials(self, config: Config, *, remote: bool) -> tuple[str, str]:
        """Only the kind that the auth mode uses is looked up, so an idle reference cannot fail."""
        tokens = ["gateway.auth.token", TOKEN, "gateway.remote.token"]
        passwords = ["gateway.auth.password", PASSWORD, "gateway.remote.password"]
        mode = _value(config, "gateway.auth.mode")
        if remote:
            tokens.reverse()
            passwords.append(passwords.pop(0))
            wanted_first = [tokens[:2], passwords[:2], tokens[2:], passwords[2:]]
        elif mode == "none":
            wanted_first = []
        elif mode in ("password", "trusted-proxy"):
            wanted_first = [passwords if mode == "password" else passwords[:2]]
        else:
            wanted_first = [tokens, passwords]
        for places in wanted_first:
            for place in places:
                if secret := self._secret(config, place):
                    return (secret, "") if place in tokens else ("", secret)
        return "", ""

    def _secret(self, config: Config, place: str) -> str:
        if place in (TOKEN, PASSWORD):
            return config.variables.get(place, "").strip()
        value = _raw(config, place)
        if isinstance(value, str) and (
            short := re.fullmatch(r"\$([A-Z][A-Z0-9_]*)", value.strip())
        ):
            value = {"source": "env", "id": short[1]}
        try:
            if isinstance(value, dict):
                return self._referenced(config, value)
            expanded = config.expand(value)
            if expanded.unset:
                raise secret_refs.Unresolved(f"{', '.join(expanded.unset)} is not set")
        except secret_refs.Unresolved as error:
            raise FailedPrecondition(
                f"{place} in {config.path} cannot be resolved: {error}. Mend that, or give the "
                "secret with --token-file or --password-file."
            ) from None
        return str(expanded.value or "").strip()

    def _referenced(self, config: Config, reference: Json) -> str:
        if known := self._command_results.get(repr(reference)):
            return known
        secrets = config.expand(config.raw.get("secrets") or {}).value
        value = secret_refs.resolve(reference, secrets, config.variables, config.state_dir)
        if reference.get("source") == "exec":
            self._command_results[repr(reference)] = value
        return value


def profile_port(profile: str) -> int:
    """A named profile's Gateway listens on a port made from the FNV-1a hash of its name."""
    if profile.lower() in ("", "default"):
        return DEFAULT_PORT
    if profile == "dev":
        return 19001
    digest = 0x811C9DC5
    for byte in profile.encode():
        digest = (digest ^ byte) * 0x01000193 % 2**32
    return 20_000 + digest % 40_000


def _raw(config: Config, path: str) -> Any:
    value: Any = config.raw
    for name in path.split("."):
        value = value.get(name) if isinstance(value, dict) else None
    return value


def _value(config: Config, path: str) -> Any:
    return config.expand(_raw(config, path)).value


def _local_fingerprint(config: Config) -> str:
    """A local Gateway's certificate is usually self-signed, so the one in its file is pinned."""
    chosen = _value(config, "gateway.tls.certPath")
    default = config.state_dir / "gateway" / "tls" / "gateway-cert.pem"
    try:
        text = (secret_refs.user_path(chosen, config.variables) if chosen else default).read_text()
        leaf = text[text.index(ssl.PEM_HEADER) : text.index(ssl.PEM_FOOTER)] + ssl.PEM_FOOTER
        return hashlib.sha256(ssl.PEM_cert_to_DER_cert(leaf)).hexdigest()
    except (OSError, ValueError):
        return ""
