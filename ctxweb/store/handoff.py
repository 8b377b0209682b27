"""A checkpoint as a file from which any agent can take the work over, without ctxweb."""

from django.utils.text import slugify

from ctxweb.checkpoint.frame import body_of
from ctxweb.store.models import Compaction


def text(compaction: Compaction) -> str:
    session = compaction.session
    return (
        f"# Hand-off: {session.title or session.public_id}\n\n"
        f"A checkpoint of earlier work in `{session.workspace}`, written on "
        f"{compaction.created_at:%Y-%m-%d at %H:%M} UTC. It is background, and covers the first "
        f"{compaction.folded} messages: check the files for what was done after that.\n\n"
        f"{body_of(compaction.text)}\n"
    )


def filename(compaction: Compaction) -> str:
    name = slugify(compaction.session.title)[:48].strip("-") or "session"
    return f"handoff-{name}-{compaction.pk}.md"
