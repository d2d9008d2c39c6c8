"""Tokens in the store. One record holds a token's name, rights and digest, but never the token."""

import re
import secrets
import time

from clawspan_common.errors import AlreadyExists, Conflict, InvalidArgument, NotFound
from clawspan_common.rpc.access import LOCAL, ROOT, USER_SCOPES, Scope
from clawspan_common.rpc.authenticator import digest
from clawspan_common.settings import PREFIX, secret_setting
from clawspan_common.store.interface import ABSENT, Records
from clawspan_oauth.records import Stored, decode, encode

BY_NAME = "token/"
#: A digest leads to a name, and counts only while that name's record has the same digest.
BY_DIGEST = "token-digest/"
#: Lets people and secret scanners tell what a leaked token is.
TOKEN_PREFIX = "clawspan_"
NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.@:-]{0,127}")
MAX_LIMITS = 1000

#: The holders whose tokens are settings, each in `CLAWSPAN_<NAME>_TOKEN`.
CONFIGURED = {
    "bridge": [Scope.BRIDGE],
    "registry": [Scope.REGISTRY],
    "web": [Scope.WEB],
    ROOT.name: list(Scope),
}


class Token(Stored, frozen=True):
    name: str
    scopes: tuple[str, ...]
    gateways: tuple[str, ...] = ()
    servers: tuple[str, ...] = ()
    created_at: float = 0
    expires_at: float | None = None
    digest: str = ""


def check_token(token: Token) -> None:
    if not NAME.fullmatch(token.name):
        raise InvalidArgument("A token's name has up to 128 letters, digits and `_.@:-`.")
    if token.name in (LOCAL.name, *CONFIGURED):
        raise InvalidArgument(f'The name "{token.name}" is reserved. Choose another.')
    if not token.scopes or not set(token.scopes) <= set(USER_SCOPES):
        raise InvalidArgument(f"A token needs one or more of the scopes {', '.join(USER_SCOPES)}.")
    limits = (*token.gateways, *token.servers)
    if len(limits) > MAX_LIMITS or not all(limits):
        raise InvalidArgument(f"Limit a token by up to {MAX_LIMITS} names, none of them empty.")
    if token.expires_at is not None and token.expires_at <= time.time():
        raise InvalidArgument("That token would have expired already. Give it longer.")


def configured_tokens() -> dict[str, Token]:
    """By digest."""
    found: dict[str, Token] = {}
    for name, scopes in CONFIGURED.items():
        if token := secret_setting(f"{name.upper()}_TOKEN"):
            if twin := found.get(digest(token)):
                raise InvalidArgument(
                    f"{PREFIX}{name.upper()}_TOKEN equals {PREFIX}{twin.name.upper()}_TOKEN. "
                    "Give each a random value of its own."
                )
            found[digest(token)] = Token(name, tuple(scopes))
    return found


def new_token() -> str:
    return TOKEN_PREFIX + secrets.token_hex(32)


def _token(name: str, stored: bytes) -> Token:
    """A damaged one grants nothing and harms no other, and can be listed, replaced and revoked."""
    try:
        return decode(stored, Token)
    except ValueError:
        return Token(name, scopes=())


class Tokens:
    def __init__(self, records: Records) -> None:
        self._records = records
        self._configured = configured_tokens()

    async def add(self, token: Token, *, replace: bool) -> None:
        before = await self.named(token.name)
        await self._records.put(BY_DIGEST + token.digest, token.name.encode())
        try:
            expected = None if replace else ABSENT
            await self._records.put(
                BY_NAME + token.name, encode(token), expected=expected, durable=True
            )
        except Conflict:
            await self._records.delete(BY_DIGEST + token.digest)
            raise AlreadyExists(
                f'A token named "{token.name}" exists. Choose another name, or pass --replace.'
            ) from None
        if before:
            await self._records.delete(BY_DIGEST + before.digest)

    async def revoke(self, name: str) -> None:
        if not (token := await self.named(name)):
            raise NotFound(f'No token is named "{name}". `clawspan token list` names them.')
        await self._records.delete(BY_NAME + name)
        await self._records.delete(BY_DIGEST + token.digest)

    async def named(self, name: str) -> Token | None:
        found = await self._records.get(BY_NAME + name)
        return _token(name, found.value) if found else None

    async def all(self) -> list[Token]:
        found = await self._records.scan(BY_NAME)
        return [_token(key.removeprefix(BY_NAME), record.value) for key, record in found.items()]

    async def verify(self, key: str) -> Token | None:
        if key in self._configured:
            return self._configured[key]
        pointer = await self._records.get(BY_DIGEST + key)
        token = await self.named(pointer.value.decode(errors="replace")) if pointer else None
        if not token or token.digest != key:
            return None
        return token if token.expires_at is None or time.time() < token.expires_at else None
