import json
import stat

import pytest

from tests.support.certificates import Authority
from tests.support.machine import ROOT_TOKEN

DOCS = '{"url": "https://docs.example/mcp"}'


@pytest.fixture
def token_file(machine):
    (machine.root / "token").write_text(f"\ufeff{ROOT_TOKEN}\r\n")
    return "--token-file=token"


def test_commands_go_to_the_chosen_deployment_and_say_when_they_changed_it(
    machine, redis_env, token_file
):
    authority = Authority(machine.root)
    env = redis_env | authority.settings() | {"CLAWSPAN_SECRET_KEY": "k" * 32}
    address = machine.serve(
        "all", env=env | {"CLAWSPAN_TLS_CLIENT_CA_FILE": str(authority.file)}
    ).address
    cert, key = authority.issue()
    tls = (f"--ca-file={authority.file}", f"--cert-file={cert}", f"--key-file={key}")
    machine.run("context", "add", "prod", f"--remote={address}", token_file, *tls)

    def has_docs(*options, **env):
        listed = machine.run(*options, "list", "--json", env=env)
        assert not listed.stderr
        return "docs" in listed.stdout

    saved = machine.run("--context", "prod", "set", "docs", DOCS)
    assert saved.stderr == f"clawspan: Changed the deployment prod ({address}).\n"
    assert not has_docs()
    assert has_docs(CLAWSPAN_CONTEXT="prod")
    assert has_docs("--context=prod", CLAWSPAN_REGISTRY="127.0.0.1:1", CLAWSPAN_TOKEN="another")
    machine.run("context", "use", "prod")
    assert has_docs()
    assert not has_docs("--context=local")
    assert (
        "127.0.0.1:1"
        in machine.run("list", env={"CLAWSPAN_REMOTE": "127.0.0.1:1"}, check=False).stderr
    )
    assert "Changed" not in machine.run("--context=local", "set", "mine", DOCS).stderr
    assert "running" in machine.run("up").stdout
    assert "--context" in machine.run("--context=prod", "down", check=False).stderr


def test_contexts_are_listed_replaced_and_removed(machine, token_file):
    machine.run("context", "add", "eu", "--remote=a:1", token_file)
    machine.run("context", "add", "eu", "--remote=a:1, b:2", "--oauth=c:3", token_file)
    machine.run("context", "use", "eu")
    assert machine.json("context", "list") == {
        "current": "eu",
        "contexts": [
            {"name": "local"},
            {"name": "eu", "bridge": "a:1,b:2", "registry": "a:1,b:2", "oauth": "c:3"},
        ],
    }
    saved = machine.state / "contexts.json"
    assert ROOT_TOKEN not in saved.read_text()
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600
    machine.run("context", "remove", "eu")
    assert machine.run("context", "list").stdout == "*\tlocal\tthis machine\n"


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["context", "add", "local", "--remote=a:1"], "cannot name a context"),
        (["context", "add", "x", "--bridge=a:1"], "Give --remote"),
        (["context", "add", "x", "--remote=https://a"], "HOST:PORT"),
        (["context", "add", "x", "--remote=a:1", "--token-file=absent"], "absent"),
        (["context", "use", "typo"], "no context 'typo', only local"),
        (["--context=typo", "list"], "no context 'typo'"),
    ],
)
def test_a_mistake_is_named_and_saves_nothing(machine, arguments, complaint):
    done = machine.run(*arguments, check=False)
    assert done.returncode == 1 and complaint in done.stderr
    assert not (machine.state / "contexts.json").exists()


@pytest.mark.parametrize(
    ("text", "complaint"), [("[", "Mend or remove"), (json.dumps({"version": 2}), "Upgrade")]
)
def test_an_unreadable_file_never_sends_a_command_to_this_machine_instead(machine, text, complaint):
    machine.state.mkdir()
    (machine.state / "contexts.json").write_text(text)
    assert complaint in machine.run("set", "docs", DOCS, check=False).stderr
    assert not machine.config_path.exists()
