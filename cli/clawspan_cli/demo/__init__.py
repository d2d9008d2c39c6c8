"""clawspan on a simulated Gateway: a guided `tour`, and a Gateway for `serve --demo`."""

import contextlib
import threading

from clawspan_cli.invocation import warn
from clawspan_cli.simulated.driver import SimulatedGateway
from clawspan_cli.simulated.sessions import GUEST_ID

#: The owner's answers to a client's messages. They run out, so no model chats on for ever.
ANSWERS = ("Got it, thanks. Can you see the photo that I sent?", "Good. That is all for now.")
PATIENCE_SECONDS = 24 * 3600


def start_demo_gateway() -> tuple[str, str]:
    """The URL and token of a Gateway with three chats and an open approval. It ends with us."""
    gateway = SimulatedGateway().__enter__()
    gateway.inject("Is the shop open on Sunday?", sender=GUEST_ID)
    gateway.inject("The release is planned for Friday.", sender=GUEST_ID, group=True)
    gateway.inject("What colour is this?", photo=True)
    gateway.inject("exec: df -h")
    gateway.echo = False
    threading.Thread(target=_answer, args=(gateway, len(gateway.outbox())), daemon=True).start()
    warn("This is a simulated Gateway. Its chats are made up, and nothing leaves this machine.")
    return gateway.url, gateway.token


def _answer(gateway: SimulatedGateway, seen: int) -> None:
    with contextlib.suppress(TimeoutError):
        for answer in ANSWERS:
            seen = gateway.wait_outbox("sendMessage", after=seen, timeout=PATIENCE_SECONDS)["seq"]
            gateway.inject(answer)
