import pytest

from clawspan.v1.origin_pb2 import Origin
from clawspan_common.errors import InvalidArgument, LimitExceeded
from clawspan_common.files import MAX_FILE_BYTES
from clawspan_common.openclaw.config import load_config
from clawspan_common.openclaw.paths import locate
from clawspan_common.openclaw.references import expand


@pytest.fixture
def load(tmp_path):
    def load(files, **env):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(text.encode())
        return load_config(Origin(cwd=str(tmp_path / "work"), env={"HOME": str(tmp_path), **env}))

    return load


@pytest.mark.parametrize(
    ("env", "profile", "path"),
    [
        ({}, "", "/h/.openclaw/openclaw.json"),
        ({}, "default", "/h/.openclaw/openclaw.json"),
        ({}, "work", "/h/.openclaw-work/openclaw.json"),
        ({"OPENCLAW_PROFILE": "work"}, "", "/h/.openclaw/openclaw.json"),
        ({"OPENCLAW_HOME": "~/o"}, "", "/h/o/.openclaw/openclaw.json"),
        ({"OPENCLAW_STATE_DIR": "s"}, "work", "/w/s/openclaw.json"),
        ({"OPENCLAW_STATE_DIR": "s", "OPENCLAW_CONFIG_PATH": "~/c"}, "", "/h/c"),
    ],
)
def test_the_file_is_where_openclaw_looks(env, profile, path):
    assert str(locate(Origin(cwd="/w", env={"HOME": "/h", **env}, profile=profile)).config) == path


def test_a_profile_cannot_name_another_folder():
    with pytest.raises(InvalidArgument):
        locate(Origin(cwd="/w", env={"HOME": "/h"}, profile="../x"))


def test_the_older_names_count_while_only_they_exist(load):
    assert load({".clawdbot/clawdbot.json": "{a: 1}"}).raw == {"a": 1}
    assert load({".openclaw/openclaw.json": "{a: 2}"}).raw == {"a": 2}


def test_the_first_source_of_a_variable_wins(load):
    files = {
        "work/.env": "A=near\nB=near\nOPENCLAW_GATEWAY_URL=near\n",
        ".openclaw/.env": '\ufeffC="state" # why\r\nexport B=state\r\n',
        ".openclaw/openclaw.json": "{env: {C: 'config', vars: {D: 'config'}}}",
    }
    config = load(files, A="process", E="${E}")
    text = "${A} ${B} ${C} ${D} $${A} ${a} ${E} ${OPENCLAW_GATEWAY_URL}"
    assert config.expand([text]) == (
        ["process near state config ${A} ${a} ${E} ${OPENCLAW_GATEWAY_URL}"],
        ["E", "OPENCLAW_GATEWAY_URL"],
    )


def test_a_dotenv_file_that_is_not_utf8_stops_nothing(load, tmp_path):
    (tmp_path / "work").mkdir()
    (tmp_path / "work" / ".env").write_bytes("# café\nA=1\n".encode("latin-1"))
    assert load({}).variables["A"] == "1"


def test_a_dotenv_file_has_the_size_limit_of_any_other(load, tmp_path):
    (tmp_path / "work").mkdir()
    (tmp_path / "work" / ".env").write_bytes(b"#" * (MAX_FILE_BYTES + 1))
    with pytest.raises(LimitExceeded):
        load({})


def test_a_value_is_not_expanded_again():
    assert expand("${A}", {"A": "${secret:b}", "secret:b": "no"}) == ("${secret:b}", [])


def test_includes_merge_in_order_and_siblings_win(load):
    files = {
        ".openclaw/openclaw.json": "{mcp: {$include: ['a.json', 'sub/b.json'], x: {n: 3}}}",
        ".openclaw/a.json": "{x: {n: 1, a: 1}, list: [1]}",
        ".openclaw/sub/b.json": "{x: {$include: 'c.json'}, list: [2]}",
        ".openclaw/sub/c.json": "{n: 2, c: 2}",
    }
    assert load(files).raw == {"mcp": {"x": {"n": 3, "a": 1, "c": 2}, "list": [1, 2]}}


@pytest.mark.parametrize(
    ("target", "why"),
    [
        ("'openclaw.json'", "circle"),
        ("'../out.json'", "leaves"),
        ("'no'", "not exist"),
        ("1", "path"),
    ],
)
def test_a_bad_include_is_explained(load, target, why):
    with pytest.raises(InvalidArgument, match=why):
        load({".openclaw/openclaw.json": f"{{a: {{$include: {target}}}}}", "out.json": "{}"})


def test_further_folders_can_be_allowed(load):
    files = {".openclaw/openclaw.json": "{$include: '../more/a.json'}", "more/a.json": "{a: 1}"}
    assert load(files, OPENCLAW_INCLUDE_ROOTS="~/more").raw == {"a": 1}
