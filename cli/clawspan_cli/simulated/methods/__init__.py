"""The Gateway's RPCs. Importing a module of them enters its methods in the table."""

from clawspan_cli.simulated.methods import administering, approving, reading, sending
from clawspan_cli.simulated.methods.table import METHODS, call

__all__ = ["METHODS", "administering", "approving", "call", "reading", "sending"]
