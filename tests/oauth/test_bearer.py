import pytest

from clawspan_common.errors import FailedPrecondition, Unavailable
from clawspan_oauth.logins.book import Book
from clawspan_registry.logins import bearer


@pytest.mark.parametrize("logged_out", [False, True])
async def test_a_connection_keeps_its_token_through_an_outage_unless_it_was_logged_out(
    docs, monkeypatch, logged_out
):
    async def away(*_):
        raise Unavailable("The store is away.")

    monkeypatch.setattr(bearer, "REUSE_SECONDS", 0)
    token, held = await docs.log_in(), bearer.Bearer(docs.peers, docs.target, None)
    assert await held.token() == token
    if logged_out:
        await docs.logout()
        with pytest.raises(FailedPrecondition):
            await held.token()
    monkeypatch.setattr(Book, "read", away)
    if logged_out:
        with pytest.raises(Unavailable):
            await held.token()
    else:
        assert await held.token() == token
