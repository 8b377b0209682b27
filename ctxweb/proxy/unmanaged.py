"""Requests that cannot be folded: the provider keeps their history, or ctxweb cannot read it.

What a gate hides is still never sent. Blocking.
"""

from contextlib import suppress
from dataclasses import replace

from django.db import Error
from django.db.models import Q
from django.utils import timezone

from ctxweb.agents.base import Thread
from ctxweb.core.gate import Gate
from ctxweb.core.history import digest_of
from ctxweb.core.phrases import phrase
from ctxweb.prompt import gating
from ctxweb.prompt.conversation import Caller, Conversation, Origin
from ctxweb.protocols.base import Protocol
from ctxweb.protocols.request import Request
from ctxweb.protocols.wire import Unreadable
from ctxweb.proxy import billing
from ctxweb.proxy.describe import stored_catalog, title_of
from ctxweb.proxy.errors import Refusal
from ctxweb.proxy.exchange import Ending
from ctxweb.proxy.histories import Histories
from ctxweb.proxy.memory import Memory
from ctxweb.proxy.record import count_uses, said_in, uses_in
from ctxweb.store import gates, identity, notices, sessions, settings
from ctxweb.store.models import Session, Workspace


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


def record(conversation: Conversation, ending: Ending, copy: bytes) -> None:
    caller = caller_of(conversation)
    found = identity.identify(conversation, caller)
    known = found.session or identity.start(conversation, found, caller)
    current = settings.load().settings
    used = uses_in(conversation, said_in(conversation, copy))  # no later request brings them
    with sessions.changing(known.pk) as session:
        session.title = session.title or title_of(conversation)
        session.unmanaged, session.active_at = True, timezone.now()
        session.only_refused = ending.refused and (not session.step_count or session.only_refused)
        session.step_count += 1
        count_uses(session, used)
        session.tokens = ending.usage.prompt or session.tokens
        figures = billing.unmanaged(conversation, current, session, ending)
        billing.tally(conversation, session, figures, session.active_at)
        if conversation.preamble.has_tools or not session.catalog_id:
            session.catalog_id = stored_catalog(gating.offer_of(conversation))


def let_pass_unread(
    protocol: Protocol, body: bytes, origin: Origin, error: Exception, memory: Memory
) -> None:
    """Says why a request goes on as it came, or refuses it if a gate may hide something in it."""
    is_odd = isinstance(error, Unreadable)
    if not is_odd:
        notices.failure("read or edit a request", error)
    try:
        is_gated = may_be_gated(protocol, body, origin)
    except Error:
        if is_gated := bool(memory.gated):
            raise Refusal(503, "its database cannot be read") from None
    if is_gated:
        why = f"it cannot be read: {error}" if is_odd else f"ctxweb failed ({type(error).__name__})"
        reason = f"this request was not sent, since its gate could not be applied; {why}"
        raise Refusal(400 if is_odd else 500, reason)
    if is_odd:
        notices.add(
            phrase(
                "A {protocol} request to {provider} went on unread: {why}.",
                protocol=protocol.name,
                provider=origin.provider,
                why=error,
            )
        )


def may_be_gated(protocol: Protocol, body: bytes, origin: Origin) -> bool:
    """By as much of its opening as can be read. What that leaves open counts as gated."""
    candidates, templates = Session.objects.all(), Workspace.objects.all()
    workspace = origin.workspace
    if opening := readable_opening(protocol, body, origin):
        if session := identity.identify(opening).session:
            if gates.selections_of(session):
                return True
            if not identity.is_told_by_history(opening):
                return False
        elif sessions.first_selections(opening.caller):
            return True
        if opening.history.root:
            candidates = candidates.filter(root=opening.history.root)
            workspace = opening.caller.workspace
    if origin.session_id:
        candidates = candidates.filter(
            Q(given_id=origin.session_id) | Q(public_id=origin.session_id)
        )
    if workspace:
        candidates, templates = (
            candidates.filter(workspace=workspace),
            templates.filter(name=workspace),
        )
    return candidates.exclude(selections={}).exists() or templates.exclude(selections={}).exists()


def readable_opening(protocol: Protocol, body: bytes, origin: Origin) -> Conversation | None:
    with suppress(Exception):
        request = Histories().split(protocol, body)
        lead, opening = request.opening()
        for length in (opening, opening - 1, lead):
            with suppress(Unreadable):
                return Histories().read(replace(request, items=request.items[:length]), origin)
    return None
