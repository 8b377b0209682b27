"""A session as one JSON document. It is made for sharing, so its secrets are masked."""

import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from django.core.serializers.json import DjangoJSONEncoder
from django.db.models import F, Q
from pydantic.alias_generators import to_camel

from ctxweb.core.messages import Kind, Message, Part
from ctxweb.core.secrets import Secrets
from ctxweb.store.models import Compaction, Note, Original, Session
from ctxweb.store.retention import batches, family

SESSION_FIELDS = (
    *("title", "workspace", "agent", "provider", "model", "created_at", "active_at"),
    *("step_count", "selections", "prompt_tokens", "cache_read_tokens", "cache_write_tokens"),
    *("output_tokens", "cost"),
)
ORIGINAL_FIELDS = ("line", "position", "role", "kind", "name", "call_id", "tokens")
CHECKPOINT_FIELDS = (
    *("trigger", "law", "route", "guidance", "finished_at", "step_number", "folded"),
    *("tokens_before", "tokens_after", "text"),
)


def document(session: Session, whole: bool = False) -> Iterator[str]:
    """In pieces. Each subagent is an object of the same shape inside it."""
    secrets = Secrets() if whole else secrets_of(family(session))
    yield from members(session, dict if whole else secrets.mask_all)
    yield f',\n"maskedSecrets": {secrets.count}}}\n'


def secrets_of(session_ids: list[int]) -> Secrets:
    messages = (
        Message(row["role"], (Part(Kind(row["kind"]), row["text"], row["call_id"], row["name"]),))
        for pk in session_ids
        for row in originals_of(pk)
    )
    notes = Note.objects.filter(session__in=session_ids).values_list("text", flat=True)
    return Secrets.of(messages, notes)


def members(session: Session, shown: Callable[[Any], Any]) -> Iterator[str]:
    about = {"id": session.public_id} | {name: getattr(session, name) for name in SESSION_FIELDS}
    inherited = Q(pk__in=session.edits.values("compaction"))
    own = Q(session=session, state__in=Compaction.COMMITTED)
    checkpoints = Compaction.objects.filter(own | inherited).order_by("pk")
    notes = session.notes.order_by("pk").values("created_at", "text")
    yield f'{{"session": {as_json(shown(about))}'
    yield from listed("originals", map(shown, originals_of(session.pk)))
    yield from listed("checkpoints", map(shown, checkpoints.values(*CHECKPOINT_FIELDS)))
    yield from listed("notes", map(shown, notes))
    yield ',\n"subagents": ['
    for at, subagent in enumerate(session.children.filter(subagent=True).order_by("pk")):
        yield ",\n" if at else "\n"
        yield from members(subagent, shown)
        yield "}"
    yield "]"


def originals_of(session_id: int) -> Iterator[Any]:
    originals = Original.objects.filter(session=session_id).order_by("pk")
    for ids in batches(originals):
        yield from originals.filter(pk__in=ids).values(*ORIGINAL_FIELDS, text=F("content__text"))


def listed(name: str, rows: Iterable[Any]) -> Iterator[str]:
    yield f',\n"{name}": ['
    for at, row in enumerate(rows):
        yield (",\n" if at else "\n") + as_json(row)
    yield "]"


def as_json(row: dict[str, Any]) -> str:
    fields = {to_camel(name): value for name, value in row.items()}
    return json.dumps(fields, cls=DjangoJSONEncoder, ensure_ascii=False)
