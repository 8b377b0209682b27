"""Stored sessions, read as if they were logs."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime

from django.db.models import QuerySet

from ctxweb import agents
from ctxweb.agents.logs import Record
from ctxweb.core.history import History
from ctxweb.core.messages import Role
from ctxweb.core.usage import Usage
from ctxweb.replay import assembly, survey
from ctxweb.replay.compare import Options
from ctxweb.replay.script import Script
from ctxweb.store import originals, windows
from ctxweb.store.models import Original, Session


def sessions_since(since: float) -> QuerySet[Session]:
    recent = Session.objects.filter(active_at__gte=datetime.fromtimestamp(since, UTC))
    return recent.filter(step_count__gt=1, unmanaged=False).order_by("-step_count")


def scripts_of(sessions: list[Session], options: Options) -> Iterator[Script]:
    known = windows.load(options.settings)
    for session in sessions:
        window = known.of(session)
        records = records_of(session, window.size if window else 0)
        agent = agents.named(session.agent)
        for script in assembly.scripts_of(agent, records, options.window, session.public_id):
            yield survey.counted(script, frozenset(), options)


def records_of(session: Session, window: int) -> Iterator[Record]:
    """The last reply is missing, since a reply is stored when the next request brings it back."""
    steps = {step.digest: step for step in session.steps.all()}
    plain = Record(
        subagent=session.subagent,
        model=session.model,
        provider=session.provider,
        window=window,
        cache_seconds=round(session.cache_seconds or 0),
    )
    for line in (Original.Line.EARLIER, Original.Line.CURRENT):
        loaded = list(originals.load_with_entries(session.pk, line))
        history = History().continued(0, [entry for _, entry in loaded])
        for at, (message, _) in enumerate(loaded):
            # The agent's own compaction may keep a tail, which is then in both lines.
            call_id = message.parts[-1].call_id
            record = replace(plain, message=message, id=call_id and f"{message.role} {call_id}")
            step = steps.get(history.place_before(at).digest)
            if step and message.role is Role.ASSISTANT:
                counts = step.cache_read_tokens, step.cache_write_tokens, step.output_tokens
                time = step.at.timestamp() if step.at else None
                record = replace(record, usage=Usage(step.prompt_tokens, *counts), time=time)
            yield record
