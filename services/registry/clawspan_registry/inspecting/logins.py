"""Asks the oauth service about the logins and secrets of saved servers."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from clawspan.v1 import oauth_pb2 as pb
from clawspan.v1 import oauth_secrets_pb2
from clawspan_common.errors import ClawspanError
from clawspan_common.rpc.access import Caller
from clawspan_common.rpc.peers import Peers
from clawspan_registry.definitions.definition import Definition
from clawspan_registry.definitions.snapshot import Snapshot
from clawspan_registry.logins.target import login_origin, naming_part, resolved_target

if TYPE_CHECKING:
    from clawspan.v1.oauth_pb2_grpc import LoginServiceAsyncStub
    from clawspan.v1.oauth_secrets_pb2_grpc import SecretServiceAsyncStub


class Logins:
    def __init__(self, peers: Peers, snapshot: Snapshot, caller: Caller) -> None:
        self._peers, self._snapshot, self._caller = peers, snapshot, caller
        self._origin = login_origin(peers, snapshot.host.origin)
        self._client: LoginServiceAsyncStub = peers.client(pb)

    async def statuses(self, definitions: Iterable[Definition]) -> dict[str, pb.AuthStatus]:
        """One that cannot be found out has the state `unknown`, and fails no other."""
        targets, failures = await self._targets(definitions)
        found = {}
        try:
            request = pb.GetAuthStatusesRequest(targets=targets.values(), origin=self._origin)
            answer = await self._client.GetAuthStatuses(request)
            found = dict(zip(targets, answer.statuses, strict=True))
        except ClawspanError as error:
            failures |= dict.fromkeys(targets, error.message)
        return found | {
            n: pb.AuthStatus(state="unknown", problem=why) for n, why in failures.items()
        }

    async def forget(self, definition: Definition) -> list[str]:
        """Returns warnings."""
        request = pb.ForgetLoginsRequest(target=await self._target(definition), origin=self._origin)
        return list((await self._client.ForgetLogins(request)).warnings)

    async def import_retired(self, definitions: Iterable[Definition]) -> list[pb.RetiredLogin]:
        targets, _ = await self._targets(definitions)
        request = pb.ImportRetiredLoginsRequest(targets=targets.values(), origin=self._origin)
        return list((await self._client.ImportRetiredLogins(request)).logins)

    async def secret_names(self) -> set[str]:
        secrets: SecretServiceAsyncStub = self._peers.client(oauth_secrets_pb2)
        answer = await secrets.ListSecrets(oauth_secrets_pb2.ListSecretsRequest())
        return {secret.name for secret in answer.secrets}

    async def _targets(
        self, definitions: Iterable[Definition]
    ) -> tuple[dict[str, pb.LoginTarget], dict[str, str]]:
        targets, failures = {}, {}
        for definition in definitions:
            try:
                targets[definition.name] = await self._target(definition)
            except ClawspanError as error:
                failures[definition.name] = error.message
        return targets, failures

    async def _target(self, definition: Definition) -> pb.LoginTarget:
        naming = naming_part(definition)
        return await resolved_target(naming, self._snapshot, self._peers, self._caller)
