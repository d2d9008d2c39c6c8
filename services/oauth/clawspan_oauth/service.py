"""Puts the oauth service together."""

from functools import cached_property
from types import ModuleType

from clawspan.v1 import oauth_vault_pb2
from clawspan_common.rpc.service import Service
from clawspan_oauth.vault.sealed import SealedRecords
from clawspan_oauth.vault.servicer import VaultServicer


class OAuthService(Service):
    def contracts(self) -> list[ModuleType]:
        return [oauth_vault_pb2]

    def servicer(self, contract: ModuleType) -> object:
        return VaultServicer(self._sealed)

    @cached_property
    def _sealed(self) -> SealedRecords:
        return SealedRecords(self.context.store)
