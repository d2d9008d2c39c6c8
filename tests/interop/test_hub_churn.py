from concurrent.futures import ThreadPoolExecutor
from itertools import chain

from tests.registry.hub.rig import alive
from tests.registry.hub.test_commands import daemon, save
from tests.support.forking import Forker
from tests.support.mcp_client import StdioClient
from tests.support.upstream import entry
from tests.support.upstream_http import HttpUpstream
from tests.support.waiting import until

WARM_UP, SESSIONS, AT_ONCE = 40, 500, 4
#: That is 4 KB a session, which leaves room for the allocator and the store's page cache.
MAX_GROWTH = 2 << 20


def test_500_sessions_some_of_them_killed_leave_no_child_socket_or_memory(machine):
    def visit(forker, number):
        client = StdioClient(forker.hub())
        client.initialize()
        pid = client.data("child__about")["pid"]
        client.data("web__echo")
        if number % 3 == 0:
            client.start("tools/call", {"name": "child__wait"})
            client.process.kill()
            client.process.wait()
        else:
            assert client.close() == 0
        client.wait(lambda: client._ended)
        client.process.stdin.close()
        client.process.stdout.close()
        return pid

    def visit_in_turn(count):
        with Forker(machine) as forker:
            return [visit(forker, number) for number in range(count)]

    def churn(count):
        with ThreadPoolExecutor(AT_ONCE) as threads:
            pids = list(chain(*threads.map(visit_in_turn, [count // AT_ONCE] * AT_ONCE)))
        until(lambda: not any(map(alive, pids)) and not web.sessions)
        until(lambda: len(daemon(machine).children()) == 1)  # The reaper's guard.
        return daemon(machine).num_fds(), daemon(machine).memory_info().rss

    with HttpUpstream() as web:
        save(machine, child=entry(), web=web.entry())
        descriptors, memory = churn(WARM_UP)
        _, memory_after = churn(SESSIONS)
        until(lambda: daemon(machine).num_fds() <= descriptors)
    print(f"grew by {(memory_after - memory) >> 10} KB")
    assert memory_after - memory < MAX_GROWTH
