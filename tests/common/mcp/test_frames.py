import json
import random
import tracemalloc

import pytest

from clawspan_common.mcp import jsonrpc
from clawspan_common.mcp.lines import LineSplitter
from clawspan_common.mcp.outlet import BATCH_BYTES, Outlet


def test_lines_come_out_alike_whatever_the_chunks():
    rng = random.Random(1)
    for _ in range(300):
        lines = [rng.choice([b"", b"x", b"y" * 16, b"z" * 30]) for _ in range(8)]
        stream = b"\xef\xbb\xbf" + b"".join(line + rng.choice([b"\n", b"\r\n"]) for line in lines)
        splitter, found = LineSplitter(20), []
        while stream:
            size = rng.randint(1, 40)
            found += splitter.feed(stream[:size])
            stream = stream[size:]
        assert found == [None if len(line) > 20 else line for line in lines if line]


def test_any_json_survives_parsing_on_one_line():
    rng = random.Random(2)
    for _ in range(500):
        text = "".join(
            rng.choices(["\n", "\r", "\\", "ud83d", "😀", "\ud83d ", " \ude00", '"'], k=6)
        )
        frame = json.dumps({"jsonrpc": "2.0", "id": 1, "result": {"a": [text]}}, indent=1)
        result = jsonrpc.encode(jsonrpc.parse(frame.replace("\n", "\r\n").encode()).result)
        assert len(result.splitlines()) == 1
        assert json.loads(result) == {"a": [text.translate({0xD83D: "\ufffd", 0xDE00: "\ufffd"})]}


@pytest.mark.parametrize(
    ("frame", "code"),
    [
        (b"{", -32700),
        (b'{"jsonrpc":"2.0","method":"a\nb"}', -32700),
        (b'{"jsonrpc":"2.0","method":"\xff"}', -32700),
        (b'{"jsonrpc":"2.0","params":' + b"[" * 100_000, -32700),
        (b"[]", -32600),
        (b'{"jsonrpc":"1.0"}', -32600),
    ],
)
def test_a_bad_frame_gets_the_right_code(frame, code):
    with pytest.raises(jsonrpc.RpcError) as failure:
        jsonrpc.parse(frame)
    assert failure.value.code == code


@pytest.mark.parametrize("params", [b"[1]", b"null", b"1e999", b'{"\xff":1}', b'{"_meta":7}'])
def test_params_of_the_wrong_kind_are_refused_only_after_the_id_is_known(params):
    message = jsonrpc.parse(b'{"jsonrpc":"2.0","id":1,"method":"m","params":%b}' % params)
    with pytest.raises(jsonrpc.RpcError, match="Invalid params for m") as failure:
        message.meta()
    assert (message.id, failure.value.code) == (1, -32602)


def test_a_list_in_place_of_an_object_takes_no_memory():
    frame = b'{"jsonrpc":"2.0","id":1,"result":[%b0]}' % (b"0," * 500_000)
    tracemalloc.start()
    try:
        jsonrpc.parse(frame)
        assert tracemalloc.get_traced_memory()[1] < len(frame)
    finally:
        tracemalloc.stop()


async def test_an_outlet_keeps_the_order_and_is_full_until_its_client_catches_up():
    outlet, frames = Outlet(), [bytes([letter]) * BATCH_BYTES for letter in b"abc"]
    for number, frame in enumerate(frames):
        outlet.send(frame)
        outlet.settle(number)
    assert outlet.full
    batches = [await outlet.take() for _ in frames]
    assert [(b.frames, *b.response.settled) for b in batches] == [
        (f + b"\n", n) for n, f in enumerate(frames)
    ]
    assert not outlet.full
    outlet.end()
    assert await outlet.take() is None
