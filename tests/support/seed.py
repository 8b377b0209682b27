"""Sessions written straight into the database, for the pages to show."""

from datetime import timedelta
from itertools import count

import msgspec
from django.utils import timezone

from ctxweb.checkpoint.frame import CLOSING, OPENING
from ctxweb.core import config
from ctxweb.core.figures import Figures
from ctxweb.core.gate import OWN_GROUPS, Channel, Row
from ctxweb.core.history import digest_of
from ctxweb.store import bills, settings
from ctxweb.store.models import Catalog, Compaction, Content, Original, Session, Step

WINDOW = 200_000
ROLES = {"typed": "user", "result": "user", "standing": "system"}
serial = count(1)


def configure(**rich_indexing):
    models = {"large": {"contextWindow": WINDOW}}
    providers = {"example": {"baseUrl": "http://127.0.0.1:9", "models": models}}
    document = {"providers": providers, "rich-indexing": rich_indexing}
    settings.save(config.validate(document), settings.load().revision)


def session(public_id=None, **fields):
    defaults = {"provider": "example", "model": "large", "step_count": 1, "tokens": 50_000}
    return Session.objects.create(public_id=public_id or f"s{next(serial)}", **defaults | fields)


def spend(at=None, days_ago=0, workspace="default", model="large", agent="claude", **figures):
    usual = {"steps": 1, "calls": 1, "prompt_tokens": 1_000, "stock_prompt_tokens": 1_000}
    at = at or timezone.now() - timedelta(days=days_ago)
    bills.tally(bills.Payer(workspace, agent, "example", model), Figures(**usual | figures), at)


def row(key, group=None, tokens=100, **flags):
    channel, _, name = key.partition(":")
    return Row(Channel(channel), name, group or OWN_GROUPS[channel], 4 * tokens, tokens, **flags)


ROWS = [
    row("tool:shell", critical=True),
    row("tool:fetch", tokens=200),
    row("tool:click", "browser", tokens=300, mcp=True),
    row("tool:scroll", "browser", tokens=400, mcp=True),
    row("skill:slides", "office", tokens=50, note="Its file can still be read with the shell."),
    row("section:Tone", tokens=25),
    row("section:Other text", locked=True, note="It cannot be named reliably."),
]


def catalog(rows=ROWS):
    return Catalog.objects.create(digest=str(next(serial)), rows=msgspec.to_builtins(rows))


def steps(session, sizes):
    """`sizes` holds each step's prompt as sent and as the agent wrote it."""
    Step.objects.bulk_create(
        Step(session=session, number=at, digest=str(at), tokens=sent, unedited_tokens=unedited)
        for at, (sent, unedited) in enumerate(sizes, 1)
    )


def checkpoint(session, body="## Current Work\nPorting the parser.", **fields):
    defaults = {
        "state": "applied",
        "trigger": "tier",
        "law": "gentle",
        "retain_ratio": 0.12,
        "room": WINDOW,
        "tier_pointer": 0,
        "route": "example/large",
        "text": f"Background.\n\n{OPENING}\n{body}\n{CLOSING}",
        "folded": 2,
        "tokens_before": 61_000,
        "tokens_after": 27_000,
        "finished_at": timezone.now(),
    }
    made = Compaction.objects.create(session=session, **defaults | fields)
    if made.state == "applied":
        session.checkpoint = made
        session.save(update_fields=["checkpoint"])
    return made


def conversation(session, parts, **fields):
    """`parts` holds one (kind, text) a message."""
    texts = {digest_of(text): text for _, text in parts}
    rows = [Content(digest=digest, text=text) for digest, text in texts.items()]
    Content.objects.bulk_create(rows, ignore_conflicts=True)
    ids = dict(Content.objects.values_list("digest", "pk"))
    return Original.objects.bulk_create(
        Original(
            session=session,
            position=position,
            role=ROLES.get(kind, "assistant"),
            kind=kind,
            name="shell" if kind == "call" else "",
            characters=len(text),
            tokens=len(text) // 4,
            content_id=ids[digest_of(text)],
            **fields,
        )
        for position, (kind, text) in enumerate(parts)
    )
