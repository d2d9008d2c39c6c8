"""`oauth.authProfileId`: the access token of an auth profile. Its refresh token is OpenClaw's."""

import shlex
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from clawspan.v1.oauth_pb2 import AuthStatus
from clawspan_common.errors import FailedPrecondition
from clawspan_common.files import read_text
from clawspan_common.openclaw.paths import locate
from clawspan_oauth.logins.book import Subject
from clawspan_oauth.logins.status import AUTHORIZED, REQUIRES_AUTHORIZATION
from clawspan_oauth.openclaw.database import parse_object, read_objects, shared_database

AGENT_QUERY = "SELECT store_key, store_json FROM auth_profile_store WHERE store_key = 'primary'"
SHARED_QUERY = (
    "SELECT state_key, value_json FROM config_machine_state WHERE state_key = 'authProfiles.store'"
)


class Profile(msgspec.Struct, rename="camel"):
    type: str
    provider: str = "PROVIDER"
    access: str = ""
    #: In epoch milliseconds.
    expires: float = 0
    account_id: str | None = None
    email: str | None = None

    def yields_to(self, other: "Profile") -> bool:
        """OpenClaw's rule: to a newer one, unless that may be another account's."""
        if (other.type, other.provider) != (self.type, self.provider):
            return False
        if self.account_id and other.account_id:
            same = self.account_id == other.account_id
        elif self.email and other.email:
            same = self.email.lower() == other.email.lower()
        else:
            same = not (self.account_id or self.email)
        return same and other.expires > self.expires


def current_profile(subject: Subject, rejected: str = "") -> Profile:
    profile = _newest(subject, _find(subject))
    if profile.access not in ("", rejected) and not 0 < profile.expires <= time.time() * 1000:
        return profile
    cause = "was rejected" if rejected and profile.access == rejected else "has expired"
    raise _unusable(
        subject,
        f"its token {cause}, and only OpenClaw may refresh it. Run "
        f"`openclaw mcp probe {shlex.quote(subject.server)}` to have it refreshed, or "
        f"`openclaw models auth login --provider {shlex.quote(profile.provider)}`.",
        "LOGIN_REQUIRED",
    )


def profile_status(subject: Subject) -> AuthStatus:
    try:
        profile = current_profile(subject)
    except FailedPrecondition as error:
        lapsed = error.reason == "LOGIN_REQUIRED"
        state = REQUIRES_AUTHORIZATION if lapsed else "unauthenticated"
        return AuthStatus(
            has_tokens=lapsed, requires_authorization=lapsed, state=state, problem=error.message
        )
    return AuthStatus(has_tokens=True, state=AUTHORIZED, expires_at=int(profile.expires))


def _find(subject: Subject) -> Profile:
    state_dir, found_any = locate(subject.origin).state_dir, False
    for store in _stores(subject, state_dir):
        found_any, profiles = True, store.get("profiles")
        if isinstance(profiles, dict) and subject.target.auth_profile_id in profiles:
            return _parse(subject, profiles[subject.target.auth_profile_id])
    if found_any:
        raise _unusable(subject, "OpenClaw has none of that id. See `openclaw models auth list`.")
    raise _unusable(
        subject,
        f"the oauth service's host has no OpenClaw auth profiles in {state_dir}. Remove "
        "`oauth.authProfileId`, and use `clawspan login` instead.",
    )


def _newest(subject: Subject, own: Profile) -> Profile:
    """OpenClaw never refreshes an agent's copy while the shared profile is newer."""
    database = shared_database(locate(subject.origin).state_dir)
    for store in read_objects(database, SHARED_QUERY).values():
        with suppress(KeyError, TypeError, msgspec.ValidationError):
            shared = msgspec.convert(store["profiles"][subject.target.auth_profile_id], Profile)
            if own.yields_to(shared):
                return shared
    return own


def _parse(subject: Subject, stored: object) -> Profile:
    try:
        profile = msgspec.convert(stored, Profile)
    except msgspec.ValidationError:
        raise _unusable(subject, "that profile is malformed. Run `openclaw doctor`.") from None
    if profile.type != "oauth":
        raise _unusable(subject, f"its type is {profile.type}. Name a profile of the type oauth.")
    return profile


def _stores(subject: Subject, state_dir: Path) -> Iterator[dict[str, Any]]:
    """In OpenClaw's order: the agent's own, the shared one, and the file of earlier releases."""
    agent = state_dir / subject.target.agent_folder
    yield from read_objects(agent / "openclaw-agent.sqlite", AGENT_QUERY).values()
    yield from read_objects(shared_database(state_dir), SHARED_QUERY).values()
    if store := parse_object(read_text(agent / "auth-profiles.json") or ""):
        yield store


def _unusable(subject: Subject, why: str, reason: str = "AUTH_PROFILE") -> FailedPrecondition:
    return FailedPrecondition(
        f'"{subject.server}" uses the auth profile "{subject.target.auth_profile_id}", but {why}',
        reason=reason,
    )
