"""The SDK's errors in our terms. What a provider writes in them is never passed on."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from mcp.client.oauth import OAuthError, OAuthUnavailableError, PreRegistrationRequiredError

from clawspan_common.errors import ClawspanError, FailedPrecondition, InvalidArgument, Unavailable
from clawspan_oauth.logins.status import command

#: The SDK's advice names settings of its own.
_SDK_ADVICE = re.compile(r"\. [^.]*(?:ServerSettings|allow_insecure_http).*")
_CHECK_URL = "Check the server's url."
_ADVICE = {
    "insecure_server_url": "Beyond loopback, the server's url and the redirect need https://.",
    "invalid_url": _CHECK_URL,
    "resource_mismatch": _CHECK_URL,
    "unsafe_url": _CHECK_URL,
    "metadata_not_found": "If the server takes a fixed token, use a header instead of OAuth.",
    "issuer_mismatch": "Its operator has to mend that.",
    "pkce_not_advertised": "Its operator has to mend that.",
}


@contextmanager
def explained(server: str) -> Iterator[None]:
    try:
        yield
    except OAuthError as error:
        raise _ours(error, server) from None
    except ValueError:  # Its text quotes the value, which may hold a secret.
        raise InvalidArgument(
            f'The `url`, `oauth.scope` or `oauth.redirectUrl` of "{server}" is malformed. Mend it '
            "with `clawspan configure`."
        ) from None


def _ours(error: OAuthError, server: str) -> ClawspanError:
    said = _SDK_ADVICE.sub("", str(error)).replace("callback_url", "The callback")
    login = command(server)
    if isinstance(error, OAuthUnavailableError):
        return Unavailable(
            f"{said}. Try again later.",
            reason="PROVIDER_UNAVAILABLE",
            retry_after=str(error.retry_after or 0),
        )
    if isinstance(error, PreRegistrationRequiredError):
        return FailedPrecondition(
            f"{error.issuer} does not let us register. Register a client there with the redirect "
            f"URI {error.redirect_uri}, then run `{login} --client-id ID --client-secret-file F`.",
            reason="REGISTRATION_REQUIRED",
        )
    if error.error_code in ("invalid_client", "unauthorized_client", "invalid_grant"):
        ours = error.error_code != "invalid_grant"
        what = "our client" if ours else "the grant"
        cause = f"the provider refused {what} ({error.error_code})"
        advice = "Check the client's id and secret, or run" if ours else "Run"
        return FailedPrecondition(
            f'For "{server}", {cause}. {advice} `{login}` again.',
            reason="CLIENT_REFUSED" if ours else "GRANT_REFUSED",
            cause=cause,
        )
    if error.error_code == "invalid_scope":
        advice = f"Choose the scopes with `{command(server, 'configure')} --oauth-scope SCOPES`."
    elif error.reason == "registration_refused":
        advice = (
            "Check `oauth.redirectUrl` and `oauth.scope`, or register a client yourself and run "
            f"`{login} --client-id ID`."
        )
    else:
        advice = _ADVICE.get(error.reason, f"Run `{login}` again.")
    return FailedPrecondition(f"{said}. {advice}", reason=error.reason.upper(), cause=said)
