"""Requests whose history the provider keeps. They are gated and counted, but cannot be folded.

Blocking.
"""

from dataclasses import replace

from django.utils import timezone

from ctxweb.agents.base import Thread
from ctxweb.core.gate import Gate
from ctxweb.core.history import digest_of
from ctxweb.prompt import gating
from ctxweb.prompt.conversation import Caller, Conversation
from ctxweb.protocols.request import Request
from ctxweb.service import billing
from ctxweb.service.exchange import Ending
from ctxweb.service.record import stored_catalog, title_of
from ctxweb.store import gates, identity, sessions, settings


def caller_of(conversation: Conversation) -> Caller:
    caller = conversation.caller
    if identity.is_told_by_history(conversation):  # and nothing links one request to the next
        return replace(caller, thread=Thread(f"unmanaged-{digest_of(caller.workspace)[:12]}"))
    return caller


def trimmed(conversation: Conversation, request: Request) -> bytes:
    """Tools and instructions come with every request. Empty where the gate changes neither."""
    caller = caller_of(conversation)
    session = identity.identify(conversation, caller).session
    gate = Gate.of(gates.selections_of(session) if session else sessions.first_selections(caller))
    if not gate:
        return b""
    left, lead = gating.trim_preamble(conversation, gate), conversation.lead
    if not left.changed_fields and left.lead == list(request.items[:lead]):
        return b""
    rest = request.items.stretch(lead, len(request.items))
    return request.rewritten([*left.lead, *rest], left.changed_fields)


def record(conversation: Conversation, ending: Ending) -> None:
    caller = caller_of(conversation)
    found = identity.identify(conversation, caller)
    known = found.session or identity.start(conversation, found, caller)
    current = settings.load().settings
    with sessions.changing(known.pk) as session:
        session.title = session.title or title_of(conversation)
        session.unmanaged, session.active_at = True, timezone.now()
        session.step_count += 1
        session.tokens = ending.usage.prompt or session.tokens
        figures = billing.unmanaged(conversation, current, session, ending)
        billing.tally(conversation, session, figures, session.active_at)
        session.catalog_id = stored_catalog(gating.offer_of(conversation))
