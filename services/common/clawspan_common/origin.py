"""The caller's folder and environment, which a local service uses in place of its own."""

import os

from clawspan.v1.origin_pb2 import Origin


def here(profile: str = "") -> Origin:
    """This process as an `Origin`. Send it only to a service on this machine."""
    try:
        cwd = os.getcwd()  # noqa: PTH109 (pathlib would add to every command's start-up)
    except FileNotFoundError:
        cwd = "/"
    env = {name: value for name, value in os.environ.items() if _is_text(name + value)}
    return Origin(cwd=cwd if _is_text(cwd) else "/", env=env, profile=profile)


def _is_text(value: str) -> bool:
    """Protobuf strings cannot hold the surrogates that stand for undecodable bytes."""
    return value.isascii() or not any("\ud800" <= char <= "\udfff" for char in value)
