"""Moving a login from OpenClaw to us, and ending one. Two holders would burn its refresh token."""

import asyncio
import json
import shlex
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from clawspan.v1.oauth_pb2 import RetiredLogin
from clawspan_common.errors import ClawspanError, FailedPrecondition, NotFound
from clawspan_common.files import read_text
from clawspan_common.openclaw.paths import locate
from clawspan_common.settings import PREFIX
from clawspan_oauth.logins import state
from clawspan_oauth.logins.book import Book, Subject
from clawspan_oauth.logins.state import Grant, Json, Login
from clawspan_oauth.logins.status import command
from clawspan_oauth.openclaw.database import parse_object
from clawspan_oauth.openclaw.sessions import Sessions, grant_of

#: OpenClaw takes seconds to start, and may wait 30 s for its own lease.
CLI_TIMEOUT = 90.0
WATCH_INTERVAL = 0.02


def sessions_of(subject: Subject) -> Sessions:
    return Sessions(locate(subject.origin).state_dir)


def _still_held(subject: Subject, cause: str, reason: str = "") -> FailedPrecondition:
    return FailedPrecondition(
        f'OpenClaw still holds its login to "{subject.server}", since {cause}. Run '
        f"`openclaw mcp logout {shlex.quote(subject.server)}`.",
        reason=reason,
    )


async def end_session(subject: Subject) -> Json | None:
    """Has OpenClaw log out, which revokes nothing. Returns the last login that it held."""
    last = sessions_of(subject).session(subject.target)
    if not last:
        return None
    running = asyncio.create_task(asyncio.to_thread(_run_logout, subject))
    while not running.done():  # OpenClaw may refresh while its CLI starts.
        await asyncio.wait([running], timeout=WATCH_INTERVAL)
        last = sessions_of(subject).session(subject.target) or last
    outcome = running.result()
    if sessions_of(subject).session(subject.target):
        raise _still_held(subject, outcome)
    return last


def _run_logout(subject: Subject) -> str:
    """With a config of its own, since OpenClaw's may hold a hub entry by now, or no entry."""
    program = shutil.which("openclaw", path=subject.env.get("PATH"))
    if not program:
        raise _still_held(subject, "`openclaw` is not on PATH", "NO_OPENCLAW")
    env = {name: value for name, value in subject.env.items() if not name.startswith(PREFIX)}
    env["OPENCLAW_STATE_DIR"] = str(locate(subject.origin).state_dir)
    name = ["--", subject.server] if subject.server.startswith("-") else [subject.server]
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "openclaw.json")
        entry = {"url": subject.target.url, "auth": "oauth"}
        config.write_text(json.dumps({"mcp": {"servers": {subject.server: entry}}}))
        try:
            done = subprocess.run(
                [program, "mcp", "logout", *name],
                env=env | {"OPENCLAW_CONFIG_PATH": str(config)},
                input=b"",
                capture_output=True,
                timeout=CLI_TIMEOUT,
            )
        except (OSError, subprocess.TimeoutExpired):
            return "its CLI did not run to the end"
    return f"its CLI exited with {done.returncode} and left it there"


async def take_over(subject: Subject) -> tuple[Grant, list[str]]:
    """OpenClaw's grant, and what is left for a person to do."""
    sessions = sessions_of(subject)
    if not (session := sessions.session(subject.target)):
        raise NotFound(
            f'OpenClaw holds no login to "{subject.server}" in {sessions.state_dir}. Run '
            f"`{command(subject.server)}` without --from-openclaw."
        )
    where = "OpenClaw's database"
    grant = grant_of(session, time.time(), where)  # Before OpenClaw lets go of it.
    try:
        return grant_of(await end_session(subject) or session, time.time(), where), []
    except FailedPrecondition as error:
        if error.reason != "NO_OPENCLAW":
            raise
        return grant, [error.message]


def awaits_import(subject: Subject, login: Login, sessions: Sessions) -> bool:
    """A login or a logout since the file was retired, here or in OpenClaw, beats it."""
    target = subject.target
    return bool(sessions.retired_file(target)) and not (
        login.generation or sessions.supersedes_file(target)
    )


async def import_retired(subject: Subject, book: Book, sessions: Sessions) -> RetiredLogin | None:
    if not (path := sessions.retired_file(subject.target)):
        return None
    result = RetiredLogin(server=subject.server)
    try:
        stored = parse_object(read_text(path) or "")
        grant = grant_of(stored, path.stat().st_mtime, str(path))
    except ClawspanError as error:
        result.message = f"{error.message} Remove it, and run `{command(subject.server)}`."
        return result
    imported = state.logged_in(grant, state.new_generation())
    before = await book.update(
        subject.key, lambda login: imported if awaits_import(subject, login, sessions) else None
    )
    result.imported = awaits_import(subject, before, sessions)
    result.message = _remove(path) if result.imported else f"{path} is out of date, and was left."
    return result


def _remove(path: Path) -> str:
    try:
        path.unlink()
    except OSError as error:
        return f"Imported {path}. Remove it ({error.strerror}), or OpenClaw may import it too."
    return f"Imported {path} and removed it, since only one program can hold a login."
