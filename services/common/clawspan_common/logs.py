"""Logging for long-lived processes."""

import json
import logging
import time

from clawspan_common.errors import InvalidArgument
from clawspan_common.settings import setting

TEXT_FORMAT = "%(asctime)s %(levelname)s %(name)s: %(message)s"
LEVELS = ("debug", "info", "warning", "error")


class JsonFormatter(logging.Formatter):
    """One object a line, whatever the message or the traceback holds."""

    converter = staticmethod(time.gmtime)
    default_time_format, default_msec_format = "%Y-%m-%dT%H:%M:%S", "%s.%03dZ"

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": self.formatTime(record),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry)


def configure_logging(default_format: str = "text") -> None:
    """Log to stderr. Libraries stay at WARNING: below that, some print URLs and whole frames."""
    as_json = _choice("LOG_FORMAT", ("text", "json"), default_format) == "json"
    level = _choice("LOG_LEVEL", LEVELS, "info").upper()
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter() if as_json else logging.Formatter(TEXT_FORMAT))
    logging.basicConfig(handlers=[handler])
    logging.captureWarnings(True)
    for part in ("cli", "common", "bridge", "registry", "oauth", "web"):
        logging.getLogger(f"clawspan_{part}").setLevel(level)


def _choice(name: str, choices: tuple[str, ...], default: str) -> str:
    chosen = setting(name).lower() or default
    if chosen not in choices:
        raise InvalidArgument(f"CLAWSPAN_{name} is {chosen!r}. Use one of: {', '.join(choices)}.")
    return chosen
