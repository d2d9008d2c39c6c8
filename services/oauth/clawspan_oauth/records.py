"""Stored values as JSON, each stamped with its format."""

from typing import TypeVar

import msgspec

from clawspan_common.store.interface import FORMAT_VERSION
from clawspan_common.store.rules import check_format


class Stored(msgspec.Struct, kw_only=True, frozen=True):
    version: int = FORMAT_VERSION


Kind = TypeVar("Kind", bound=Stored)


def encode(value: Stored) -> bytes:
    return msgspec.json.encode(value)


def decode(data: bytes, kind: type[Kind]) -> Kind:
    check_format(msgspec.json.decode(data, type=Stored).version, "A record of the oauth service")
    return msgspec.json.decode(data, type=kind)
