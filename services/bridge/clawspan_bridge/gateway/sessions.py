"""Lists all of a Gateway's sessions, although their order changes between pages."""

from clawspan_bridge.gateway.connection import Connection
from clawspan_bridge.transcript import Listing, Row

LIST_PAGE = 1000
#: A deletion shifts later rows up, so pages overlap by this many.
LIST_OVERLAP = 20


async def list_sessions(connection: Connection) -> tuple[dict[str, Row], int]:
    """Every session, newest first, and the Gateway's time before the listing."""

    async def page(offset: int) -> Listing:
        params = {"limit": LIST_PAGE, "offset": offset, "archived": "all"}
        return await connection.call_as(Listing, "sessions.list", params)

    first = last = await page(0)
    rows, offset = {row.key: row for row in first.sessions}, 0
    while last.has_more and len(last.sessions) > LIST_OVERLAP:
        offset += len(last.sessions) - LIST_OVERLAP
        last = await page(offset)
        rows |= {row.key: row for row in last.sessions}
    if offset:  # A session written to meanwhile has moved to the first page.
        rows |= {row.key: row for row in (await page(0)).sessions}
    return rows, first.ts
