"""From a bearer token to the caller that it stands for."""

import hmac

from clawspan_common.errors import Unauthenticated
from clawspan_common.rpc.access import ROOT, Caller
from clawspan_common.settings import secret_setting


class Authenticator:
    def __init__(self) -> None:
        self._root_token = secret_setting("ROOT_TOKEN").encode()

    async def identify(self, token: str) -> Caller:
        if self._root_token and hmac.compare_digest(token.encode(), self._root_token):
            return ROOT
        cause = "The token was not accepted" if token else "This service needs a token"
        raise Unauthenticated(f"{cause}. Set CLAWSPAN_TOKEN to a valid one.")
