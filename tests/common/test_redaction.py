import pytest

from clawspan_common.redaction import is_secret_name, redact_args, redact_text, redact_url


@pytest.mark.parametrize(
    "name",
    [
        "AWS_SECRET_ACCESS_KEY",
        "X-Api-Key",
        "apiKey",
        "Authorization",
        "--db-password",
        "PGPASSWORD",
        "SECRETKEY",
        "--accesskeyid",
        "OPENAI_API_KEY_2",
    ],
)
def test_these_name_secrets(name):
    assert is_secret_name(name)


@pytest.mark.parametrize(
    "name", ["API_BASE", "TOKEN_FILE", "--max-tokens", "PUBLIC_KEY", "--no-auth", "PWD", "monkey"]
)
def test_these_do_not(name):
    assert not is_secret_name(name)


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://u:p@w@h/mcp?page=2&api-key=k", "https://***:***@h/mcp?page=2&api-key=***"),
        ("https://h/#access_token=t", "https://h/#access_token=***"),
        ("https://h/?next=https%3A%2F%2Fx%2F%3Ftoken%3Dt", "https://h/?next=***"),
        ("https://h/s/Zm9vYmFyMTIzNDU2Nzg5MEFCQ0RFRg/mcp", "https://h/s/***/mcp"),
        (
            "https://${USER}:${secret:pw}@h/?key=${KEY}",
            "https://${USER}:${secret:pw}@h/?key=${KEY}",
        ),
        ("https://h:8080/a@b?to=me@example.com", "https://h:8080/a@b?to=me@example.com"),
    ],
)
def test_a_url_hides_its_secrets_alone(url, shown):
    assert redact_url(url) == shown


@pytest.mark.parametrize(
    ("args", "shown"),
    [
        (["--token", "-t1", "--auth", "--verbose"], ["--token", "***", "--auth", "--verbose"]),
        (["-p", "hunter2", "-p", "8080:80"], ["-p", "***", "-p", "8080:80"]),
        (["-e", "API_KEY=two words", "-e", "GH_TOKEN"], ["-e", "API_KEY=***", "-e", "GH_TOKEN"]),
        (["-H", "Authorization: Bearer abc"], ["-H", "Authorization: Bearer ***"]),
        (["Authorization: ApiKey abc", "Cookie: a=1; b=2"], ["Authorization: ***", "Cookie: ***"]),
        (["run -H 'Authorization: Bot abc' x"], ["run -H 'Authorization: ***' x"]),
        (
            ["Authorization: ApiKey ${K}", "Cookie: a=${A}; b=${B}"],
            ["Authorization: ApiKey ${K}", "Cookie: a=${A}; b=${B}"],
        ),
        (["--db=postgres://u:pw@h/db"], ["--db=postgres://u:***@h/db"]),
        (["mysql://u:a/b#c'd@h/db"], ["mysql://u:***@h/db"]),
        (["http://h:${PORT}/a@b", "http://h:80/a@b"], ["http://h:${PORT}/a@b", "http://h:80/a@b"]),
        (["Server=h;Pwd=abc;", "PWD=/srv"], ["Server=h;Pwd=***;", "PWD=/srv"]),
        ([r'"{\"apiKey\":\"k\"}"'], [r'"{\"apiKey\":\"***\"}"']),
        (['{"apiKey": "k", "n": "v"}'], ['{"apiKey": "***", "n": "v"}']),
        (["ghp_" + "A1" * 18], ["***"]),
        (["gsk_" + "A1" * 26, "ya29." + "a" * 30, "123456789:" + "A" * 35], ["***"] * 3),
        (["https://h/fc-" + "0a" * 16 + "/mcp"], ["https://h/***/mcp"]),
        (
            ["pypi-query-mcp-server@1", "xai-grok4-mcp"],
            ["pypi-query-mcp-server@1", "xai-grok4-mcp"],
        ),
        (["-c", "run --token t1 --port 80"], ["-c", "run --token *** --port 80"]),
        (
            ["--token", "${T}", "Authorization:${secret:a}"],
            ["--token", "${T}", "Authorization:${secret:a}"],
        ),
        (["-y", "@scope/server@1.2", "/srv/key"], ["-y", "@scope/server@1.2", "/srv/key"]),
    ],
)
def test_arguments_hide_their_secrets_alone(args, shown):
    assert redact_args(args) == shown


def test_known_values_are_hidden_wherever_they_are():
    assert redact_text("got hunter2, then 1", ["hunter2", "1"]) == "got ***, then 1"


@pytest.mark.parametrize(
    "unit",
    ["a", "a=", "a:", "a://", "/aA", "?a", "sk-", "eyJ-", "--a ", 'a="', "cookie:a;", "a://b:c"],
)
def test_long_text_of_any_shape_ends(unit):
    text = "a://b" + unit * (250_000 // len(unit))
    assert redact_text(text).startswith("a://b")
