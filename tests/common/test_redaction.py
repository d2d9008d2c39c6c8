import pytest

from clawspan_common.redaction import (
    is_secret_name,
    redact_args,
    redact_text,
    redact_url,
    redact_value,
)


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
        "DBPASS",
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
    ("name", "value", "hidden"),
    [
        ("GITHUB_TOKEN_WORK", "hunter", True),
        ("API_KEY_EU_PROD", "12345678", True),
        ("AWS_SECRET_ACCESS_KEY", "/wJalrXUtnFEMI/K7MDENG", True),
        ("OAUTH_TOKEN_URL", "https://h/token", False),
        ("SECRET_MANAGER_REGION", "us-east-1", False),
        ("TOKEN_BUDGET", "5000", False),
        ("SECRET_SCANNING", "true", False),
        ("GOOGLE_APPLICATION_CREDENTIALS", "${HOME}/keys/robot.json", False),
    ],
)
def test_a_variable_is_judged_by_its_name_and_value_wherever_it_stands(name, value, hidden):
    shown = "***" if hidden else value
    assert redact_value(name, value) == shown
    assert redact_args(["-e", f"{name}={value}"]) == ["-e", f"{name}={shown}"]
    assert redact_text(f"env {name}='{value}' run") == f"env {name}='{shown}' run"


@pytest.mark.parametrize(
    "args",
    [
        ["-u", "1000:1000", "-u", "node:node", "-u", "localhost:8080/a", "-u", "http://h"],
        ["-u", "me:${PASSWORD}", "me:${secret:db}@tcp(h)/db", "jdbc:oracle:thin:@h:1521:db"],
        ["mcp/fetch@sha256:12ab", "github:me/tool@main", "npm:tool@1.2", "me@h:2222"],
        ["--credentials", "~/keys/robot.json"],
    ],
)
def test_what_only_resembles_a_login_is_shown(args):
    assert redact_args(args) == args


def test_an_encrypted_key_is_hidden_with_its_headers():
    edge = "-----{} RSA PRIVATE KEY-----"
    lines = (edge.format("BEGIN"), "Proc-Type: 4,ENCRYPTED", "", "Ym9keQ==", edge.format("END"))
    assert redact_text("\n".join((*lines, "after"))) == "***\nafter"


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
        (["-u", "me:hunter2"], ["-u", "me:***"]),
        (["--dsn=me:p!w@tcp(h:3306)/db"], ["--dsn=me:***@tcp(h:3306)/db"]),
        (["jdbc:oracle:thin:me/pw@//h:1521/db"], ["jdbc:oracle:thin:me/***@//h:1521/db"]),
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
    [
        "a",
        "a=",
        "a:",
        "a://",
        "/aA",
        "?a",
        "sk-",
        "eyJ-",
        "--a ",
        'a="',
        "cookie:a;",
        "a://b:c",
        "a:@",
        "a:b@c",
        "A_TOKEN_B=1 ",
        "key=/",
    ],
)
def test_long_text_of_any_shape_ends(unit):
    text = "a://b" + unit * (250_000 // len(unit))
    assert redact_text(text).startswith("a://b")
