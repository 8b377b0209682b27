"""Which session a request belongs to."""

import secrets
from dataclasses import dataclass

from django.db import IntegrityError
from django.db.models import Max

from ctxweb.core.history import History
from ctxweb.core.messages import Kind
from ctxweb.prompt.conversation import Caller, Conversation
from ctxweb.store import originals, sessions, sql, states
from ctxweb.store.models import Session

RECENT_PLACES = 24
LATEST_OPENINGS = 3


@dataclass(frozen=True)
class Found:
    session: Session | None
    # False for an old point of a session without an id: it may be another caller's conversation.
    is_own: bool = True
    is_rival: bool = False  # the id is this session's, but the conversation is another


def identify(conversation: Conversation, caller: Caller | None = None) -> Found:
    caller, history = caller or conversation.caller, conversation.history
    if not caller.anonymous:
        named = sessions.by_thread(caller.given_id, caller.thread.id)
        return (
            among_branches(named, history) if named and named.habits.get("shared") else Found(named)
        )
    session = by_history(caller.workspace, history) or by_opening(conversation)
    if session is None or follows(session, history) or session.root != history.root:
        return Found(session)
    # The same words and another screenshot are no retry of an old request.
    is_retry = originals.shared_length(session, history) == len(history)
    return Found(session, is_own=False) if is_retry else Found(None)


def follows(session: Session, history: History) -> bool:
    return (session.settled if session.settled_depth else session.head) in history


def among_branches(named: Session, history: History) -> Found:
    """Several conversations share an id. Each has a row, so none disturbs another's state."""
    family = [named, *named.children.filter(branch__gt=0)]
    if followed := [each for each in family if follows(each, history)]:
        return Found(max(followed, key=lambda each: (each.head in history, each.settled_depth)))
    if any(tip in history for each in family for tip in states.habits_of(each).left):
        return Found(named, is_rival=True)
    if rewound := [each for each in family if each.root == history.root]:
        return Found(max(rewound, key=lambda each: originals.shared_length(each, history)))
    if history.tallies[-1].summary_depth:  # the agent has just compacted one of them
        return Found(max(family, key=lambda each: each.active_at))
    return Found(named, is_rival=True)


def by_history(workspace: str, history: History) -> Session | None:
    """The session whose line the history extends, or which has served this very point."""
    anonymous = "root = %s AND root != '' AND workspace = %s AND given_id || thread = ''"
    recent = history.chain[-RECENT_PLACES:]
    marks = ", ".join(["%s"] * len(recent))
    extended, continued = f"digest IN ({marks})", f"settled_digest IN ({marks})"
    served = "id IN (SELECT session_id FROM store_step WHERE digest = %s)"
    found = sql.first(
        Session,
        f"{anonymous} AND ({extended} OR ({continued} AND settled_depth > 0) OR {served}) "
        f"ORDER BY {extended} DESC, {served} DESC, depth DESC LIMIT 1",
        *(history.root, workspace, *recent, *recent, history.end.digest),
        *(*recent, history.end.digest),
    )
    if found or history.end.depth < RECENT_PLACES:
        return found
    behind = Session.objects.filter(
        workspace=workspace, given_id="", thread="", root=history.root, depth__lt=history.end.depth
    )
    return next((each for each in behind.order_by("-depth") if follows(each, history)), None)


def by_opening(conversation: Conversation) -> Session | None:
    """An agent that adds rules to its newest message alone opens its second request otherwise."""
    history = conversation.history
    if history.tallies[-1].steps != 1 or not history.end.depth:
        return None
    typed = (
        part for part in conversation.message(history.ends[1] - 1).parts if part.kind is Kind.TYPED
    )
    if not (first := next(typed, None)):
        return None
    workspace = conversation.caller.workspace
    young = Session.objects.filter(
        workspace=workspace, given_id="", thread="", step_count=1, depth=1
    )
    for session in young.order_by("-active_at")[:LATEST_OPENINGS]:
        texts = session.originals.filter(kind=Kind.TYPED).values_list("content__text", flat=True)
        if any(text.startswith(f"{first.text}\n") for text in texts[:1]):
            return session
    return None


def start(conversation: Conversation, found: Found, caller: Caller | None = None) -> Session:
    caller, history = caller or conversation.caller, conversation.history
    if found.session and found.is_rival:
        return start_branch(found.session, conversation)
    fields: dict[str, object] = dict(conversation.route)
    if caller.anonymous:  # no constraint can tell that two rows are one conversation
        with sql.writing():
            sql.lock_name(f"{caller.workspace} {history.root}")
            known = identify(conversation, caller).session
            return known or sessions.create(caller, history, fields)
    try:
        return sessions.create(caller, history, fields)
    except IntegrityError:  # another process was first, with this thread or with this id
        return identify(conversation, caller).session or sessions.create(caller, history, fields)


def start_branch(named: Session, conversation: Conversation) -> Session:
    history = conversation.history
    with sessions.changing(named.pk) as named:
        found = among_branches(named, history)
        if found.session and not found.is_rival:  # another process was first
            return found.session
        return named.children.create(
            **sessions.opening(conversation.caller, history) | {"given_id": named.given_id},
            **conversation.route,
            public_id=secrets.token_hex(6),
            branch=named.children.aggregate(last=Max("branch", default=0))["last"] + 1,
            workspace=named.workspace,
            selections=named.selections,
        )
