import json
import subprocess

from clawspan_common.rpc.endpoints import MAX_FRAME_BYTES
from tests.support.mcp_client import StdioClient

PING = '{"jsonrpc":"2.0","id":%d,"method":"ping"}'


def test_piped_frames_are_all_answered_before_a_clean_exit(machine):
    lines = ["\ufeff" + PING % 1, "", "junk", *(PING % n for n in range(2, 3000))]
    done = machine.run("hub", input="\r\n".join(lines), env={"PYTHONPROFILEIMPORTTIME": "1"})
    answers = [json.loads(line) for line in done.stdout.splitlines()]
    assert {answer["id"] for answer in answers if "result" in answer} == set(range(1, 3000))
    assert [answer["error"]["code"] for answer in answers if "error" in answer] == [-32700]
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "grpc" in imported
    assert not imported & {"mcp", "pydantic", "typer", "msgspec", "httpx"}


def test_a_frame_over_the_limit_is_refused_and_the_session_goes_on(machine):
    client = StdioClient(machine.spawn("hub", stderr=subprocess.DEVNULL))
    client.write(b"x" * (MAX_FRAME_BYTES + 1) + b"\n")
    assert "64 MiB" in client.response(None)["error"]["message"]
    assert client.initialize()
    assert client.close() == 0
