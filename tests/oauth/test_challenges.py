import random

from clawspan.v1.oauth_pb2 import Rejection
from clawspan_oauth.logins.challenges import after_rejection, parameters
from clawspan_oauth.logins.state import Grant, Login

LOGIN = Login(grant=Grant(access_token="t", issued_at=0, authorization_server={}))


def test_a_challenge_reads_back_whatever_its_values_and_spacing():
    chance = random.Random(4)
    for _ in range(300):
        names = chance.sample(
            ["realm", "error", "scope", "resource_metadata"], chance.randint(1, 4)
        )
        values = {
            name: "".join(chance.choices("ab =,:/", k=chance.randint(1, 12))) for name in names
        }
        comma, equals = chance.choice([",", ", ", " , "]), chance.choice(["=", " = "])
        header = "Bearer " + comma.join(f'{n}{equals}"{value}"' for n, value in values.items())
        assert parameters(header) == values


def test_a_description_is_not_taken_for_the_error():
    header = 'Bearer error=invalid_token, error_description="not error=insufficient_scope"'
    assert parameters(header)["error"] == "invalid_token"


def test_wanted_scopes_add_up_and_hold_nothing_that_a_scope_cannot():
    login = LOGIN
    for scope in ("a b", "b c \x1b[2J"):
        header = f'Bearer error="insufficient_scope", scope="{scope}"'
        login = after_rejection(login, Rejection(access_token="t", www_authenticate=header))
    assert login.wanted_scopes == ("a", "b", "c")
