"""The floor under a proxy that checks each frame before it passes it on.

One process, before the server that its arguments name: no session, filter, audit or second hop.
It takes one call at a time. For 1 MB, other sizes, sockets and `sendfile` gained 4% at most.
"""

import fcntl
import os
import select
import subprocess
import sys

import msgspec

PIPE_BYTES, PIECE_BYTES = 1 << 20, 128 << 10
check = msgspec.json.Decoder(msgspec.Raw).decode
buffer = bytearray(4 << 20)
view = memoryview(buffer)


def pass_on(source, sink):
    size = 0
    while not size or view[size - 1 : size] != b"\n":
        size += os.readv(source, [view[size:]]) or sys.exit()
    start = 0
    while start < size:
        end = buffer.find(b"\n", start)
        check(view[start:end])
        start = end + 1
    for start in range(0, size, PIECE_BYTES):  # So that the other side reads meanwhile.
        os.write(sink, view[start : min(start + PIECE_BYTES, size)])


server = subprocess.Popen(sys.argv[1:], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
routes = {0: server.stdin.fileno(), server.stdout.fileno(): 1}
if sys.platform == "linux":
    for pipe in (*routes, *routes.values()):
        fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
while True:
    for source in select.select(list(routes), [], [])[0]:
        pass_on(source, routes[source])
