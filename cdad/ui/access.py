"""Who a caller is, and what they may do. Every request that matters is judged here.

Neither a caller's address nor its Host header says anything, since a proxy has the owner's. The
owner is whoever has the owner's key. A browser gets it in exchange for a token, which lasts only as
long as the server, so that an address in an old log or a saved notebook opens nothing.
"""

import hashlib
import hmac
import re
import secrets
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Unpack
from urllib.parse import unquote

from typing_extensions import TypedDict

from cdad.common.errors import CdadError, plain_file_errors
from cdad.jobs.job import OWNER, Job
from cdad.jobs.queue import JobQueue, NoSuchRun
from cdad.project.editor import checked_reviewer
from cdad.settings import Config
from cdad.ui.site import Site

_MOST_LINKS = 20  # That one browser may hold.
KEY_FILE = "owner-key"
KEY_HEADER, VISITOR_HEADER = "x-cdad-key", "x-cdad-visitor"
LINKS_HEADER, REVIEWER_HEADER = "x-cdad-links", "x-cdad-reviewer"
GUEST = "guest"  # In place of a visitor's id: someone whom only a project's link lets in.
Right = Literal["review", "export", "own"]


def share(job: Job, wanted: bool) -> None:
    """A link that was revoked never works again."""
    job.amend(share=(job.request.get("share") or secrets.token_hex(16)) if wanted else None)


def invited(queue: JobQueue, header: str) -> frozenset[str]:
    """The projects whose links are among those in a header: `RUN:SECRET,...`."""
    found = set()
    for link in header.split(",")[:_MOST_LINKS]:
        run, _, given = link.partition(":")
        with suppress(NoSuchRun):
            secret = queue.get(None, run).request.get("share")
            if secret and hmac.compare_digest(given.encode(), secret.encode()):
                found.add(run)
    return frozenset(found)


@dataclass(frozen=True)
class Caller:
    id: str  # Whose runs and uploads they have.
    site: Site  # As they may use it.
    name: str = ""  # As they typed it, which proves nothing.
    invited: frozenset[str] = frozenset()  # The runs that they may review, and no more.
    browser: str = ""  # A guest's, by the secret that it keeps.

    @property
    def holder(self) -> str:
        """Whose their edits are, in a project that is not their own."""
        return self.browser or self.id

    @property
    def reviewer(self) -> str:
        return checked_reviewer(self.name or None)

    def is_shown(self, run: str) -> bool:
        """The run that the server was started for is every visitor's to review and export."""
        return self.id != GUEST and self.site.shown is not None and self.site.shown.id == run

    def is_let_into(self, run: str) -> bool:
        return run in self.invited or self.is_shown(run)

    def owns(self, job: Job) -> bool:
        return job.request["owner"] == self.id

    def job(self, run: str, right: Right = "review") -> Job:
        """The run, if they have that right to it. One that they may not see does not exist."""
        job = self.site.queue.get(None if self.is_let_into(run) else self.id, run)
        if right == "review" or self.owns(job) or (right == "export" and self.is_shown(run)):
            return job
        raise CdadError("Only the owner of this project can do that.")


class Access:
    def __init__(self, site: Site, config: Config, key_file: Path | None, password: str) -> None:
        """Only a public `site` has visitors. `config` is the owner's, and there is none without
        a `key_file`.
        """
        self.site = site
        self.has_owner = key_file is not None
        self.has_password = bool(password)
        self._config = config
        self._password = password
        self._key = _kept_key(key_file) if key_file else secrets.token_hex(32)
        self._tokens: dict[str, bool] = {}  # Whether each is spent by its first use.

    def caller(self, headers: Mapping[str, str]) -> Caller | None:
        """None for someone who is not let in."""
        key, visitor = headers.get(KEY_HEADER, ""), _visitor(headers)
        links = invited(self.site.queue, headers.get(LINKS_HEADER, ""))
        name = unquote(headers.get(REVIEWER_HEADER, ""))
        if _same(key, self._key):
            return Caller(OWNER, self.site.for_owner(self._config), name, links)
        if visitor and self.site.public and (not self.has_password or _same(key, self._ticket())):
            return Caller(visitor, self.site, name, links)
        return Caller(GUEST, self.site.for_guests(), name, links, visitor) if links else None

    def program(self, headers: Mapping[str, str]) -> Caller | None:
        """A program signs in with each request, by the token or the password, and has no id."""
        key = headers.get(KEY_HEADER, "")
        if any(_same(key, token) for token, once in list(self._tokens.items()) if not once):
            key = self._key
        elif self.has_password and _same(key, self._password):
            key = self._ticket()
        nobody = {VISITOR_HEADER: secrets.token_hex(16)}
        return self.caller(nobody | dict(headers.items()) | {KEY_HEADER: key})

    def new_token(self, *, once: bool = False) -> str:
        token = secrets.token_hex(16)
        self._tokens[token] = once
        return token

    def sign_in(self, headers: Mapping[str, str], secret: str) -> str:
        """From a token or the password to the key that the browser sends from then on."""
        for token, once in list(self._tokens.items()):
            if _same(secret, token):
                if once:
                    self._tokens.pop(token, None)
                if visitor := _visitor(headers):
                    self._hand_over(visitor)
                return self._key
        if self.has_password and _same(secret, self._password):
            return self._ticket()
        raise CdadError(
            "That is not the password."
            if self.has_password
            else "That is not the address that cdad printed when it last started."
        )

    def _ticket(self) -> str:
        """A new password voids it."""
        return hmac.new(self._key.encode(), self._password.encode(), "sha256").hexdigest()

    def _hand_over(self, visitor: str) -> None:
        """What the owner's browser made as a visitor would otherwise vanish from it."""
        for job in self.site.queue.jobs(visitor):
            job.amend(owner=OWNER)
        self.site.uploads.hand_over(visitor, OWNER)


def _visitor(headers: Mapping[str, str]) -> str:
    """A browser's random secret is its identity. Only a hash of it reaches the disk."""
    secret = headers.get(VISITOR_HEADER, "")
    if not re.fullmatch("[0-9a-f]{32}", secret):
        return ""
    return hashlib.sha256(secret.encode()).hexdigest()[:32]


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(), secret.encode())


def _kept_key(file: Path) -> str:
    with plain_file_errors():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch(0o600)
        if not re.fullmatch(b"[0-9a-f]{64}", file.read_bytes().strip()):
            file.write_text(secrets.token_hex(32))
        return file.read_text().strip()


class RefusalDetails(TypedDict, total=False):
    """What the page needs to act on a refusal."""

    kind: Literal["stale", "taken", "setting", "part", "missing", "name", "gone", "damaged"]
    id: int  # Of the category that has the name which is taken.
    field: str  # The setting that is wrong.
    part: int  # Which of a zone's parts cannot be read.
    paths: list[str]  # The originals that are missing.


class Refusal(CdadError):
    def __init__(self, message: str, **details: Unpack[RefusalDetails]) -> None:
        super().__init__(message)
        self.details = details
