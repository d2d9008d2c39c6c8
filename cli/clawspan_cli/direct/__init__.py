"""`SessionService.Attach` between the pump and the local daemon, on a plain Unix socket.

The messages and the sessions are those of gRPC. Its library is left out because it passes each
message through several threads, and is half of the pump's start; docs/performance.md has the cost.
"""
