"""What a server's 401 or 403 means for a login."""

import re
from urllib.request import parse_http_list

from msgspec.structs import replace

from clawspan.v1.oauth_pb2 import Rejection
from clawspan_oauth.logins.state import Login

MAX_CHALLENGE_CHARS = 4096
MAX_WANTED_SCOPES = 100

_PARAMETER = re.compile(r"(?:[^\s=]+\s+)?([\w-]+)\s*=\s*(.*)", re.DOTALL)
#: RFC 6749, section 3.3.
_SCOPE = re.compile(r"[!#-\[\]-~]+")


def parameters(challenge: str) -> dict[str, str]:
    """Of a `WWW-Authenticate` header. The first of each name counts."""
    matches = map(_PARAMETER.fullmatch, reversed(parse_http_list(challenge[:MAX_CHALLENGE_CHARS])))
    return {match[1].lower(): match[2].strip('"') for match in matches if match}


def lacks_scope(rejection: Rejection) -> bool:
    return parameters(rejection.www_authenticate).get("error") == "insufficient_scope"


def after_rejection(login: Login, rejection: Rejection) -> Login:
    """Keeps what the next login needs. The tokens stay, since other requests may still pass."""
    grant = login.grant
    if not grant or grant.access_token != rejection.access_token:
        return login
    challenge = rejection.www_authenticate[:MAX_CHALLENGE_CHARS]
    if lacks_scope(rejection):
        asked = filter(_SCOPE.fullmatch, parameters(challenge).get("scope", "").split())
        wanted = tuple(dict.fromkeys((*(login.wanted_scopes or ()), *asked)))
        return replace(login, challenge=challenge, wanted_scopes=wanted[:MAX_WANTED_SCOPES])
    if not grant.renewable:
        return replace(login, refusal="the server rejected its token, which cannot be refreshed")
    return login
