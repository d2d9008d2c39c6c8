"""Attachments on their way from and to this machine's disk."""

import mimetypes
import sys
from pathlib import Path

from clawspan.v1 import bridge_pb2 as pb
from clawspan_common.errors import AlreadyExists, InvalidArgument, LimitExceeded
from clawspan_common.rpc.endpoints import MAX_FRAME_BYTES

#: The bridge has the last word; this only keeps a wrong path from filling the memory.
MAX_BYTES = 18 << 20


def load_all(paths: list[Path]) -> list[pb.File]:
    loaded = list(map(_load, paths))
    if sum(len(file.data) for file in loaded) > MAX_FRAME_BYTES:
        raise LimitExceeded(
            f"The files are over {MAX_FRAME_BYTES >> 20} MiB together. Send fewer at a time."
        )
    return loaded


def _load(path: Path) -> pb.File:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InvalidArgument(f"Cannot read {path}: {error.strerror}.") from None
    if len(data) > MAX_BYTES:
        raise LimitExceeded(f"{path} is over {MAX_BYTES >> 20} MiB, the most that can be sent.")
    content_type, compression = mimetypes.guess_type(path.name)
    if compression or not content_type:
        content_type = "application/octet-stream"
    return pb.File(name=path.name, content_type=content_type, data=data)


def save(file: pb.File, path: Path | None) -> Path:
    """Never overwrites. The sender chose the default name, so it cannot make a hidden file."""
    path = path or Path()
    if path.is_dir():
        name = "".join(filter(str.isprintable, Path(file.name).name)).lstrip(".-")
        path /= name or "attachment"
    try:
        with path.open("xb") as target:
            target.write(file.data)
    except FileExistsError:
        raise AlreadyExists(f"{path} exists. Name another file with --output.") from None
    except OSError as error:
        raise InvalidArgument(f"Cannot write {path}: {error.strerror}.") from None
    return path


def text_or_stdin(text: str) -> str:
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig") if text == "-" else text
    except UnicodeDecodeError:
        raise InvalidArgument("The text is not UTF-8. Convert it, or send it as a file.") from None
