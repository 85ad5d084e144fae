"""Links that let others review one project."""

import hmac
import secrets
from contextlib import suppress

from cdad.jobs.job import Job
from cdad.jobs.queue import JobQueue, NoSuchRun

_MOST_LINKS = 20  # That one browser may hold.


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
