"""Puts the oauth service together."""

from __future__ import annotations

from functools import cached_property
from types import ModuleType
from typing import TYPE_CHECKING

from clawspan.v1 import oauth_access_pb2, oauth_pb2, oauth_secrets_pb2, oauth_vault_pb2
from clawspan_common.audit import Audit
from clawspan_common.rpc.service import Context, Service
from clawspan_oauth.logins.book import Book
from clawspan_oauth.vault.keyring import Keyring
from clawspan_oauth.vault.sealed import SealedRecords

if TYPE_CHECKING:
    from clawspan_oauth.logins.servicer import LoginServicer


class OAuthService(Service):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._audit = Audit(context.store)
        self._logins: LoginServicer | None = None

    def contracts(self) -> list[ModuleType]:
        return [oauth_pb2, oauth_access_pb2, oauth_secrets_pb2, oauth_vault_pb2]

    def servicer(self, contract: ModuleType) -> object:
        if contract is oauth_vault_pb2:
            from clawspan_oauth.vault.servicer import VaultServicer

            return VaultServicer(self._sealed)
        if contract is oauth_secrets_pb2:
            from clawspan_oauth.named_secrets import SecretServicer

            return SecretServicer(self._sealed, self._audit)
        if contract is oauth_access_pb2:
            from clawspan_oauth.access.servicer import AccessServicer

            return AccessServicer(self.context, self._audit, Book(self._sealed).forget_requester)
        if not self._logins:
            from clawspan_oauth.logins.servicer import LoginServicer

            self._logins = LoginServicer(self.context.store, Book(self._sealed), self._audit)
        return self._logins

    async def check_setup(self) -> None:
        await self._sealed.verify_key()

    def busy(self) -> bool:
        return bool(self._logins and self._logins.errands.running)

    async def close(self) -> None:
        if self._logins:
            await self._logins.close()
        await self._audit.close()

    @cached_property
    def _sealed(self) -> SealedRecords:
        store = self.context.store
        return SealedRecords(store, Keyring(replicated=self.context.deployed and store.shared))
