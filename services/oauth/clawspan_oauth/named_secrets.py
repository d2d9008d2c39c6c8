"""`SecretService`: named secrets, and the key that protects everything."""

import re
import time

from clawspan.v1 import oauth_secrets_pb2 as pb
from clawspan_common.audit import Audit
from clawspan_common.errors import DataLoss, InvalidArgument, LimitExceeded, NotFound
from clawspan_common.rpc.access import Caller, Scope, requires
from clawspan_oauth.records import Stored, decode, encode
from clawspan_oauth.vault.sealed import SealedRecords

PREFIX = "secret/"
NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}")
MAX_VALUE_BYTES = 64 << 10


class Secret(Stored, frozen=True):
    value: str
    updated_at: int


def check_secret(name: str, value: str) -> None:
    if not NAME.fullmatch(name):  # It is not repeated: it may be NAME=VALUE.
        raise InvalidArgument(
            "A secret's name has up to 128 letters, digits, `_`, `.` and `-`. Its value is read "
            "from stdin or --from-file."
        )
    if not value:
        raise InvalidArgument(f"The value for {name} is empty. Pipe it in, or use --from-file.")
    if "\0" in value:
        raise InvalidArgument(
            f"The value for {name} holds a NUL, which no variable or header can. Encode it first."
        )
    if len(value.encode()) > MAX_VALUE_BYTES:
        raise LimitExceeded(
            f"The value for {name} is over {MAX_VALUE_BYTES >> 10} KiB. Keep it in a file instead."
        )


class SecretServicer:
    def __init__(self, sealed: SealedRecords, audit: Audit) -> None:
        self._sealed, self._audit = sealed, audit

    @requires(Scope.ADMIN)
    async def SetSecret(self, request: pb.SetSecretRequest, caller: Caller) -> pb.SetSecretResponse:
        caller.require_unlimited()
        check_secret(request.name, request.value)
        with self._audit.action(caller, "secret.set", request.name):
            try:
                replaced = bool(await self._get(request.name))
            except DataLoss:
                replaced = True
            secret = Secret(request.value, int(time.time()))
            await self._sealed.put(PREFIX + request.name, encode(secret))
        return pb.SetSecretResponse(replaced=replaced)

    @requires(Scope.READ, Scope.REGISTRY)
    async def ListSecrets(self, _: pb.ListSecretsRequest, caller: Caller) -> pb.ListSecretsResponse:
        caller.require_unlimited()
        response = pb.ListSecretsResponse()
        for key, found in (await self._sealed.scan(PREFIX)).items():
            listed = response.secrets.add(name=key.removeprefix(PREFIX))
            listed.update_time.FromSeconds(decode(found, Secret).updated_at)
        return response

    @requires(Scope.ADMIN)
    async def UnsetSecret(
        self, request: pb.UnsetSecretRequest, caller: Caller
    ) -> pb.UnsetSecretResponse:
        caller.require_unlimited()
        with self._audit.action(caller, "secret.unset", request.name):
            if not await self._sealed.delete(PREFIX + request.name):
                raise NotFound(
                    f'No secret is named "{request.name}". `clawspan secret list` names them.'
                )
        return pb.UnsetSecretResponse()

    @requires(Scope.REGISTRY)
    async def ResolveSecrets(
        self, request: pb.ResolveSecretsRequest, caller: Caller
    ) -> pb.ResolveSecretsResponse:
        caller.require_unlimited()
        found = {name: await self._get(name) for name in request.names}
        values = {name: secret.value for name, secret in found.items() if secret}
        if missing := [name for name in found if name not in values]:
            raise NotFound(
                f"{', '.join(f'${{secret:{name}}}' for name in missing)} has no value. Give it "
                f"one with `clawspan secret set {missing[0]}`.",
                reason="SECRET_NOT_SET",
            )
        return pb.ResolveSecretsResponse(values=values)

    @requires(Scope.ADMIN)
    async def RotateKey(self, _: pb.RotateKeyRequest, caller: Caller) -> pb.RotateKeyResponse:
        caller.require_unlimited()
        with self._audit.action(caller, "secret.rotate-key", ""):
            resealed, generated = await self._sealed.rotate()
        return pb.RotateKeyResponse(resealed=resealed, key_generated=generated)

    async def _get(self, name: str) -> Secret | None:
        found = await self._sealed.get(PREFIX + name)
        return decode(found.value, Secret) if found else None
