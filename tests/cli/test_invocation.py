"""What holds for every command."""

import pytest

from clawspan_cli import invocation


@pytest.mark.parametrize(
    ("line", "rest", "profile"),
    [
        ("--profile work mcp list", "list", "work"),
        ("mcp list --json --profile=work", "list --json", "work"),
        ("mcp --dev --no-color show mcp", "show mcp", "dev"),
        ("add x --arg --profile --arg aws", "add x --arg --profile --arg aws", ""),
        ("show -- --profile", "show -- --profile", ""),
        ("mcp help list", "list --help", ""),
    ],
)
def test_a_global_option_may_stand_anywhere_but_in_a_value(line, rest, profile, monkeypatch):
    monkeypatch.setitem(invocation.options, "--profile", "")
    assert invocation.take_global_options(line.split()) == rest.split()
    assert invocation.options["--profile"] == profile


def test_nothing_that_we_make_ourselves_is_a_finding_of_the_security_audit(machine):
    machine.config_path.parent.chmod(0o700)
    machine.run("context", "add", "far", "--remote", "127.0.0.1:1")
    machine.run("context", "use", "local")
    machine.run("secret", "set", "key", input="value")
    machine.run("set", "docs", '{"command": "run"}')
    machine.run("up")
    assert "files.mode" not in machine.run("security", "audit", check=False).stdout
