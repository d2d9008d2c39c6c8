"""A spinner on stderr while servers are being tried, if that is a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from clawspan_cli.invocation import inert


@contextmanager
def waiting(text: str, *, wanted: bool = True) -> Iterator[Callable[[str], None]]:
    """Gives a function that changes the text."""
    if not (wanted and sys.stderr.isatty()):
        yield lambda _: None
        return
    from rich.console import Console
    from rich.live import Live
    from rich.spinner import Spinner
    from rich.text import Text

    spinner = Spinner("dots", Text(inert(text)))
    with Live(spinner, console=Console(stderr=True), transient=True, redirect_stdout=False):
        yield lambda text: spinner.update(text=Text(inert(text)))
