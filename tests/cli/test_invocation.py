"""What holds for every command."""

import os
import re
import subprocess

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
        ("--log-level silent mcp serve --log-level=warn -v", "serve -v", ""),
        ("mcp help list", "list --help", ""),
    ],
)
def test_a_global_option_may_stand_anywhere_but_in_a_value(line, rest, profile, monkeypatch):
    monkeypatch.setitem(invocation.options, "--profile", "")
    monkeypatch.setenv("NO_COLOR", "")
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


def test_a_file_that_the_system_refuses_is_named_without_a_traceback(machine):
    (machine.state / "contexts.lock").mkdir(parents=True)
    done = machine.run("context", "use", "local", check=False)
    assert done.returncode == 1
    assert "contexts.lock: Is a directory." in done.stderr


@pytest.mark.parametrize("command", [["list"], ["show", "absent", "--json"]])
def test_output_that_nobody_takes_ends_without_a_traceback(machine, command):
    reader, closed_pipe = os.pipe()
    os.close(reader)
    read_only = os.open(os.devnull, os.O_RDONLY)
    for stdout, lines in ((closed_pipe, 0), (read_only, 1)):
        process = machine.spawn(*command, stdout=stdout, stderr=subprocess.PIPE)
        os.close(stdout)
        said = process.communicate()[1].decode()
        assert (process.returncode, said.count("\n")) == (1, lines), said


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("list >&-", 0),
        ("hub <&-", 0),
        ("hub <&- >&- 2>&-", 0),
        ("secret set a <&-", 1),
        ("show absent 2>&-", 1),
    ],
)
def test_a_closed_stream_counts_as_an_empty_one(machine, line, code):
    done = subprocess.run(
        f"exec clawspan {line}", shell=True, env=machine.env, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (code, "")
    assert "Traceback" not in done.stderr


def test_a_state_folder_under_an_unknown_user_is_refused(machine):
    done = machine.run("up", env={"CLAWSPAN_STATE_DIR": "~no-such-user/state"}, check=False)
    assert done.returncode == 1 and "unknown user" in done.stderr


@pytest.mark.parametrize("command", ["add", "configure"])
def test_help_spells_out_every_flag_on_a_narrow_terminal(machine, command):
    assert "…" not in machine.run(command, "--help", env={"COLUMNS": "80"}).stdout


def test_help_says_how_to_learn_the_version(machine):
    assert "--version" in machine.run("--help").stdout


def test_no_color_takes_the_colours_away(machine):
    def is_coloured(*flags):
        env = {"NO_COLOR": "", "FORCE_COLOR": "1", "TERM": "xterm"}
        return re.search(r"[\[;]3\dm", machine.run(*flags, "list", "--help", env=env).stdout)

    assert is_coloured()
    assert not is_coloured("--no-color")
