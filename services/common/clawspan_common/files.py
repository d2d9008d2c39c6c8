"""Reading and replacing files that belong to the user."""

import os
import stat
from pathlib import Path

from clawspan_common.errors import FailedPrecondition, InvalidArgument, LimitExceeded

MAX_FILE_BYTES = 32 << 20
BOM = "\ufeff"


def read_text(path: Path, limit: int = MAX_FILE_BYTES, *, errors: str = "strict") -> str | None:
    """The exact text, BOM and line ends included; None if there is no such file."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
        if len(data) > limit:
            raise LimitExceeded(f"{path} is over the limit of {limit >> 20} MiB. Make it smaller.")
        return data.decode(errors=errors)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise FailedPrecondition(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError:
        raise InvalidArgument(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def replace_text(path: Path, text: str) -> None:
    """Replace a file in one step, leaving it owner-only. Of a symlink, the target changes."""
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{target.name}.{os.urandom(6).hex()}.tmp")
    try:
        target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor = os.open(
            draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, stat.S_IRUSR | stat.S_IWUSR
        )
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(text.encode())
                file.flush()
                if os.geteuid() == 0:  # Under sudo, an owner-only file must stay its owner's.
                    owner = (target if target.exists() else target.parent).stat()
                    os.fchown(descriptor, owner.st_uid, owner.st_gid)
                os.fsync(descriptor)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise FailedPrecondition(
            f"Cannot write {path}: {error.strerror}. It is as it was."
        ) from error
