"""Logging for long-lived processes."""

import logging

from clawspan_common.settings import setting


def configure_logging() -> None:
    """Log to stderr. Libraries stay at WARNING: below that, some print URLs and whole frames."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    level = logging.getLevelNamesMapping().get(setting("LOG_LEVEL").upper(), logging.INFO)
    for part in ("cli", "common", "bridge", "registry", "oauth", "web"):
        logging.getLogger(f"clawspan_{part}").setLevel(level)
