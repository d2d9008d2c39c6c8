"""Fetches a stored file from the HTTP route on a Gateway's own port."""

import ssl

from clawspan_bridge.gateway.connection import Connection
from clawspan_common.errors import LimitExceeded, NotFound, Unavailable

MAX_BYTES = 20 << 20
TIMEOUT = 60.0
ROUTE = "/__openclaw__/assistant-media"


async def download(connection: Connection, session_key: str, source: str) -> tuple[bytes, str]:
    """The bytes and their content type. `source` comes from the transcript, never from a caller."""
    import httpx

    address = connection.address
    secret = address.token or address.password
    try:
        async with (
            httpx.AsyncClient(
                verify=_trust(connection), trust_env=False, timeout=TIMEOUT
            ) as client,
            client.stream(
                "GET",
                address.shown.replace("ws", "http", 1) + ROUTE,
                params={"source": source, "sessionKey": session_key},
                headers=[(b"authorization", f"Bearer {secret}".encode())] if secret else None,
            ) as response,
        ):
            if response.status_code != 200:
                raise NotFound(
                    f"The Gateway does not give out this attachment (HTTP {response.status_code}). "
                    "It may have removed the file; ask for it to be sent again.",
                    reason="UNKNOWN_ATTACHMENT",
                )
            data = bytearray()
            async for chunk in response.aiter_bytes():
                data += chunk
                if len(data) > MAX_BYTES:
                    raise LimitExceeded(
                        f"The attachment is over {MAX_BYTES >> 20} MiB. Open it in the chat."
                    )
            return bytes(data), response.headers.get("content-type", "").partition(";")[0]
    except httpx.HTTPError as error:
        raise Unavailable(
            f"The download from {address.shown} failed ({type(error).__name__}). Try again."
        ) from None


def _trust(connection: Connection) -> ssl.SSLContext:
    """With a pin, trust only the certificate that the WebSocket has checked against it."""
    if not connection.address.fingerprint:
        return ssl.create_default_context()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    context.load_verify_locations(cadata=connection.certificate)
    return context
