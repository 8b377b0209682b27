"""Pins what another session knew at the start of a new one, when the request asks for that."""

from dataclasses import replace

from ctxweb.agents.base import Purpose
from ctxweb.checkpoint import budgets
from ctxweb.core import tokens
from ctxweb.core.edits import Edit, EditKind, Handover, InForce
from ctxweb.core.history import START
from ctxweb.policy.state import Conditions
from ctxweb.prompt.conversation import Conversation
from ctxweb.proxy.errors import Refusal
from ctxweb.store import edits, handoff, models, sessions
from ctxweb.store.models import Session

SHARE, TOO_LARGE = 0.15, 0.4  # of the room
ASSUMED_ROOM, SMALLEST = 64_000, 500  # tokens
PRIVATE = (
    "session {} is a private provider's. To hand it to {} all the same, give `ctxweb run` "
    "--allow-private, or send the header x-ctxweb-allow-private: 1"
)


def asked_for(
    conversation: Conversation, session: Session | None, may_write: bool
) -> Session | None:
    """The source, if it is yet to be handed over. Only a launch's first conversation gets it."""
    caller, source_id = conversation.caller, conversation.origin.source_id
    is_subagent = caller.thread.subagent or (session and session.subagent)
    if not source_id or is_subagent or conversation.purpose is not Purpose.STEP:
        return None
    source, pinned = sessions.find(source_id), models.Edit.objects.filter(kind=EditKind.HANDOVER)
    is_launch = caller.given_id.startswith(sessions.RUN_PREFIX)
    if session and pinned.filter(session=session).exists():
        if source is None or source.pk == session.source_id:  # it may have been deleted since
            return None
    elif is_launch and pinned.filter(session__given_id=caller.given_id).exists():
        return None
    if source is None or not source.step_count:
        raise Refusal(400, f"there is no session {source_id!r} to hand over")
    if session in sessions.lineage(source):
        raise Refusal(400, f"a hand-over starts a new conversation, and this one is {source_id}'s")
    if handoff.is_private(source, conversation.provider) and not conversation.origin.allows_private:
        raise Refusal(403, PRIVATE.format(source_id, conversation.provider))
    if not may_write:
        raise Refusal(503, "its database is busy, so the hand-over cannot be stored yet")
    return source


def pin(
    session: Session, source: Session, conversation: Conversation, given: Conditions
) -> Session:
    # Where the person has not let it out, it stays with this provider if the agent switches.
    stays = not conversation.origin.allows_private and handoff.is_private(source)
    text = handoff.text(source, limit_for(conversation, given), session)
    return store(session, source, text, conversation.provider if stays else "")


def inherit(fork: Session, origin: Session) -> None:
    """Within `sessions.changing`."""
    if row := origin.edits.filter(kind=EditKind.HANDOVER).last():
        edits.add(fork, edits.as_edit(row))
        fork.source_id = origin.source_id


def for_request(in_force: InForce, conversation: Conversation, session: Session) -> InForce:
    """A call for a title or the like, with a history of its own, goes without."""
    if not in_force.handover.text:
        return in_force
    is_aside = conversation.purpose is Purpose.SIDE and conversation.history.root != session.root
    # All chats of an agent that rebuilds its prompt are one session, so each has to ask.
    if is_aside or not (conversation.agent.foldable or conversation.origin.source_id):
        return replace(in_force, handover=Handover())
    if (own := in_force.handover.only_for) not in ("", conversation.provider):
        raise Refusal(403, f"this session holds a private hand-over, which only {own} may get")
    return in_force


def is_too_large(held: Handover, given: Conditions) -> bool:
    """The window has turned out to be much smaller, or the model has changed."""
    return given.room is not None and held.tokens > max(TOO_LARGE * given.room, SMALLEST)


def refit(
    session: Session, held: Handover, conversation: Conversation, given: Conditions
) -> Session:
    source, limit = session.source, limit_for(conversation, given)
    text = handoff.text(source, limit, session) if source else tokens.within(held.text, limit)
    return store(session, source, text, held.only_for)


def limit_for(conversation: Conversation, given: Conditions) -> int:
    room, preamble = given.room or ASSUMED_ROOM, conversation.preamble
    free = room - preamble.system_tokens - preamble.tool_tokens
    return max(min(budgets.of(SHARE, room), free // 3), SMALLEST)


def store(session: Session, source: Session | None, text: str, only_for: str) -> Session:
    details = vars(Handover(text, tokens.count(text), only_for))
    with sessions.changing(session.pk) as locked:
        if locked.edit_count != session.edit_count:
            raise edits.Outdated
        edits.add(locked, Edit(EditKind.HANDOVER, START, details))
        locked.source = source
    return locked
