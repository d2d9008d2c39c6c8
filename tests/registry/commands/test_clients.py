import json
import random
import tomllib

import pytest

from clawspan_cli.servers.codex_file import merged_toml
from clawspan_registry.clients.importing import Translation
from clawspan_registry.definitions.definition import Definition
from clawspan_registry.definitions.hub_entries import points_at_hub

LOCAL = {"command": "run", "args": ["a"], "env": {"N": "1", "KEY": "${KEY}"}}
REMOTE = {
    "url": "https://example.com/x",
    "transport": "streamable-http",
    "headers": {"Authorization": "Bearer ${KEY}", "X-Team": "${TEAM}", "X-Api-Key": "hunter2"},
    "requestTimeoutMs": 2500,
}


def exported(machine, client, *options):
    text = machine.run("export", client, *options).stdout
    return (
        tomllib.loads(text)["mcp_servers"] if client == "codex" else json.loads(text)["mcpServers"]
    )


@pytest.mark.parametrize("client", ["claude", "gemini", "codex"])
def test_an_export_is_imported_as_it_was(machine, client):
    servers = {"local": LOCAL, "my.remote": REMOTE}
    hidden = {"off": LOCAL | {"enabled": False}, "login": REMOTE | {"auth": "oauth"}}
    machine.write_config({"mcp": {"servers": servers | hidden}})
    assert "hunter2" not in machine.run("export", client).stdout
    machine.run("export", client, "--write")
    machine.config_path.unlink()

    outcomes = [server["outcome"] for server in machine.json("import", client)["servers"]]

    assert outcomes == ["added", "added", "skipped"]
    assert machine.json("list", "--reveal") == servers


def test_each_client_gets_its_own_keys(machine):
    more = {
        "env": {"N": 1.0, "B": True},
        "toolFilter": {"include": ["b", "a"], "exclude": ["c"]},
        "connectionTimeoutMs": 1500,
        "requestTimeoutMs": 2000,
        "supportsParallelToolCalls": True,
        "codex": {"agents": ["main"], "defaultToolsApprovalMode": "prompt"},
    }
    machine.write_config({"mcp": {"servers": {"a": {"command": "run"} | more, "b": REMOTE}}})
    both = {"command": "run", "env": {"N": "1", "B": "true"}}
    assert exported(machine, "gemini")["a"] == both | {
        "type": "stdio",
        "timeout": 2000,
        "includeTools": ["a", "b"],
        "excludeTools": ["c"],
    }
    assert exported(machine, "codex", "--agent", "main")["a"] == both | {
        "startup_timeout_sec": 1.5,
        "tool_timeout_sec": 2,
        "enabled_tools": ["a", "b"],
        "disabled_tools": ["c"],
        "supports_parallel_tool_calls": True,
        "default_tools_approval_mode": "prompt",
    }
    assert list(exported(machine, "codex", "--agent", "other")) == ["b"]


def test_codex_gets_only_names_that_it_starts(machine):
    names = ("a b", "a-b", "büro", "my.docs")
    machine.write_config({"mcp": {"servers": {name: {"command": name} for name in names}}})
    commands = {name: entry["command"] for name, entry in exported(machine, "codex").items()}
    assert commands == {"a-b_": "a b", "a-b": "a-b", "b-ro": "büro", "my.docs": "my.docs"}


def test_a_mistyped_agent_is_pointed_out(machine):
    machine.write_config({"agents": {"entries": {"Work": {}}}})
    assert "It has work." in machine.run("export", "codex", "--agent", "wrok").stderr
    assert machine.run("export", "codex", "--agent", "WORK").stderr == ""


def test_what_a_client_would_not_honour_goes_through_the_hub(machine):
    servers = {
        "glob": LOCAL | {"toolFilter": {"exclude": ["admin_*"]}},
        "secret": LOCAL | {"args": ["${secret:k}"]},
        "tls": REMOTE | {"clientCert": "c.pem"},
        "sse": REMOTE | {"transport": "sse"},
        "policy": LOCAL,
        "dotenv": LOCAL | {"env": {"QUIET": "${QUIET}"}},
    }
    policy = {"tools": {"deny": ["policy__rm", "denied__*"]}, "env": {"QUIET": "1"}}
    machine.write_config(policy | {"mcp": {"servers": servers | {"denied": LOCAL}}})
    found = exported(machine, "codex")
    assert {name: entry["args"] for name, entry in found.items()} == {
        n: ["hub", n] for n in servers
    }
    assert found["glob"]["env_vars"] == ["KEY"]
    assert exported(machine, "claude", "--via-hub", "--hub-url", "https://claws.example.com/") == {
        "clawspan": {
            "type": "http",
            "url": "https://claws.example.com/mcp/tools",
            "headers": {"Authorization": "Bearer ${CLAWSPAN_TOKEN}"},
        }
    }


def test_a_merge_keeps_the_rest_of_a_json_file(machine):
    machine.write_config({"mcp": {"servers": {"a": {"command": "run"}}}})
    path = machine.root / "settings.json"
    path.write_text('// mine\n{"mcp": {"allowed": ["b"]}, "mcpServers": {"b": {"url": "x"}}}')
    machine.run("export", "gemini", "--file", path)
    assert path.read_text() == (
        '// mine\n{"mcp": {"allowed": ["b", "a"]}, "mcpServers": {"b": {"url": "x"}, '
        '"a": {"type": "stdio", "command": "run"}}}'
    )


@pytest.mark.parametrize(
    "text",
    [
        '\ufeff# top\r\n[mcp_servers.a]\r\ncommand = "old"\r\n[mcp_servers.a.env]\r\nA = "1"\r\n'
        "\r\n# about other\r\n[other]\r\nkey = 1",
        '# top\nmcp_servers = { a = { command = "old" } }\n# about other\n[other]\nkey = 1\n',
        '# top\nmcp_servers.a.command = "old"\n# about other\n[other]\nkey = 1\n',
        '# top\n[mcp_servers.a]\nurl = "x"\n# about other\n[other]\nkey = 1\n'
        '[mcp_servers.a.http_headers]\nA = "1"\n',
    ],
)
def test_a_merge_keeps_the_rest_of_a_toml_file(text):
    servers = {
        "a": {"command": "new", "args": ["x"]},
        "b.c": {"url": "u", "http_headers": {"A": "1"}},
    }
    result = merged_toml(text, servers, "config.toml")
    assert tomllib.loads(result.removeprefix("\ufeff")) == {
        "mcp_servers": servers,
        "other": {"key": 1},
    }
    assert result.startswith(text[:6])
    assert "# about other" in result
    assert ("\n" in result.replace("\r\n", "")) == ("\r\n" not in text)
    assert merged_toml(result, servers, "config.toml") == result


def test_a_comment_stays_above_its_table_in_any_order_of_tables():
    ours = [
        '[mcp_servers.a]\ncommand = "old"\nargs = [\n  "1",\n]\n',
        '[mcp_servers.a.env]\nA = "1"\n',
        '[mcp_servers.a.tools.t]\napproval_mode = "approve"\n',
    ]
    theirs = [
        "\n# about other\n[other]\nkey.dotted = 1\n",
        '# about z\n[mcp_servers.z]\ncommand = "z"\n',
        '# about x\n\n[projects."/x"]\ntrusted = true\n',
        "# about hooks\n[[hooks.start]]\nrun = 1\n",
    ]
    entries = [{"command": "new"}, {"command": "new", "env": {"B": "2"}}, {"url": "u"}]
    for seed in range(200):
        chance = random.Random(seed)
        parts = chance.sample(ours + theirs, chance.randint(1, 7))
        text, entry = "".join(parts) + "# the end\n", chance.choice(entries)
        result = merged_toml(text, {"a": entry}, "config.toml")
        assert tomllib.loads(result)["mcp_servers"]["a"] == entry
        assert all(part in result for part in {*parts, "# the end"} - {*ours}), text
        assert merged_toml(result, {"a": entry}, "config.toml") == result


@pytest.mark.parametrize(
    ("foreign", "ours"),
    [
        (
            {
                "type": "stdio",
                "command": "${userHome}/r",
                "args": ["${workspaceFolder}", "${input:my key}"],
                "envFile": "x",
            },
            {"command": "${HOME}/r", "args": ["/project", "${secret:my-key}"]},
        ),
        (
            {
                "url": "https://h/mcp",
                "headers": {"A": "${env:KEY}", "B": "${UNSET:-b}", "C": "$KEY"},
            },
            {
                "url": "https://h/mcp",
                "headers": {"A": "${KEY}", "B": "b", "C": "${KEY}"},
                "transport": "streamable-http",
            },
        ),
        (
            {"command": "r", "args": [], "timeout": 60, "disabled": False, "includeTools": []},
            {"command": "r", "requestTimeoutMs": 60000, "enabled": False},
        ),
        (
            {
                "httpUrl": "https://h",
                "oauth": {"enabled": True, "scopes": ["a", "b"], "clientSecret": "s"},
            },
            {
                "url": "https://h",
                "auth": "oauth",
                "oauth": {"scope": "a b"},
                "transport": "streamable-http",
            },
        ),
        (
            {"url": "https://h", "auth": {"CLIENT_ID": "i", "CLIENT_SECRET": "s", "scopes": ["a"]}},
            {"url": "https://h", "auth": "oauth", "oauth": {"scope": "a"}},
        ),
    ],
)
def test_other_clients_entries_are_translated(foreign, ours):
    assert Translation(codex=False, workspace="/project", variables={}).of(foreign) == ours


def test_codex_may_name_a_forwarded_variable_in_a_table():
    foreign = {"command": "r", "env_vars": ["A", {"name": "B", "source": "local"}]}
    entry = Translation(codex=True, workspace="/project", variables={}).of(foreign)
    assert entry["env"] == {"A": "${A}", "B": "${B}"}


def test_an_import_overwrites_nothing_unasked_and_one_bad_entry_holds_up_no_other(machine):
    machine.write_config({"mcp": {"servers": {"a": {"command": "mine"}}}})
    block = json.dumps(
        {"servers": {"a": {"command": "run"}, "bad": {"url": 5}, "b": {"command": "run"}}}
    )
    machine.run("import", "-", "--dry-run", input=block, check=False)
    assert list(machine.json("list")) == ["a"]
    assert machine.run("import", "-", input=block, check=False).returncode == 1
    assert machine.json("list") == {"a": {"command": "mine"}, "b": {"command": "run"}}
    machine.run("import", "-", "--replace", input=block, check=False)
    assert machine.json("show", "a") == {"command": "run"}


def test_an_import_says_what_it_cannot_read(machine):
    servers = {
        "type": {"type": "local", "command": "run"},
        "blank": {"command": ""},
        "text": {"command": "run", "tool_timeout_sec": "5"},
    }
    block = "// [mcp_servers.old]\n" + json.dumps({"mcpServers": servers})
    report = json.loads(machine.run("import", "-", "--json", input=block, check=False).stdout)
    assert [(each["outcome"], *each["notes"]) for each in report["servers"]] == [
        ("added", "Its type is none of stdio, sse and http, and is left out."),
        ("failed", "It has neither a command nor a url."),
        ("failed", "mcp.servers.text.requestTimeoutMs must be a number above 0."),
    ]
    assert machine.json("list") == {"type": {"command": "run"}}


def test_a_path_in_the_home_of_nobody_is_a_missing_file(machine):
    assert "There is no file" in machine.run("import", "~.cursor/mcp.json", check=False).stderr


def test_a_server_that_its_client_has_switched_off_is_imported_as_disabled(machine):
    document = {
        "mcpServers": {name: {"command": "run"} for name in "abcd"},
        "mcp": {"allowed": ["a", "b", "c"], "excluded": ["b"]},
        "projects": {str(machine.root.resolve()): {"disabledMcpServers": ["c"]}},
    }
    machine.run("import", "-", input=json.dumps(document))
    assert [name for name, entry in machine.json("list").items() if "enabled" not in entry] == ["a"]


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ({"command": "/bin/clawspan", "args": ["--profile", "w", "mcp", "hub", "a"]}, True),
        ({"command": "uvx", "args": ["clawspan@1", "hub"]}, True),
        ({"command": "sh", "args": ["-c", "clawspan hub"]}, True),
        ({"url": "https://h/mcp/tools/docs"}, True),
        ({"command": "clawspan", "args": ["serve", "--gateway", "hub"]}, False),
        ({"command": "docker", "args": ["hub"]}, False),
        ({"url": "https://h/mcp/channels"}, False),
    ],
)
def test_an_entry_that_leads_to_the_hub_is_recognised(entry, expected):
    assert points_at_hub(Definition("a", entry)) is expected


def test_a_tilde_that_the_shell_left_in_a_files_path_is_the_home(machine):
    machine.write_config({"mcp": {"servers": {"local": LOCAL}}})
    machine.run("export", "claude", "--file=~/mcp.json")
    assert (machine.home / "mcp.json").exists()
