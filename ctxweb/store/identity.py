"""Which session a request belongs to."""

import secrets
from collections.abc import Container
from dataclasses import dataclass, replace

from django.db import IntegrityError
from django.db.models import Exists, Max, OuterRef, Q

from ctxweb.agents.base import Purpose, Thread
from ctxweb.core.history import History
from ctxweb.core.messages import Kind
from ctxweb.prompt.conversation import Caller, Conversation
from ctxweb.store import originals, sessions, sql, states
from ctxweb.store.models import Original, Session, Step

RECENT_PLACES = 24
LATEST_OPENINGS = 3
MOST_ALIKE = 16
# Conversations of one launch need different threads, so where the agent names none, ctxweb does.
MADE_UP = "line-"
UNNAMED = f"(thread = '' OR thread LIKE '{MADE_UP}%%')"


@dataclass(frozen=True)
class Found:
    session: Session | None
    # False for an old point of a session without an id: it may be another caller's conversation.
    is_own: bool = True
    is_rival: bool = False  # the id is this session's, but the conversation is another
    answering: Container[int] = ()  # as it was given, for a second look


def identify(
    conversation: Conversation, caller: Caller | None = None, answering: Container[int] = ()
) -> Found:
    """`answering` are the sessions whose latest request has had no reply yet."""
    history = conversation.history
    if not is_told_by_history(conversation, caller):
        caller = caller or conversation.caller
        named = sessions.by_thread(caller.given_id, caller.thread.id)
        is_shared = named and named.habits.get("shared") and conversation.agent.foldable
        return among_branches(named, history) if named and is_shared else Found(named)
    if conversation.caller.given_id:
        return Found(within_launch(conversation))
    alike = by_history(conversation.caller.workspace, history, "given_id = ''")
    session = likeliest(alike, conversation, answering) if alike else by_opening(conversation)
    if session is None and conversation.purpose is Purpose.COMPACTION:
        session = by_earlier_step(conversation)
    if session is None or follows(session, history) or session.root != history.root:
        return Found(session, answering=answering)
    if conversation.purpose is Purpose.COMPACTION:
        return Found(session, is_own=False)
    # The same words and another screenshot are no retry of an old request.
    is_retry = originals.shared_length(session, history) == len(history)
    return Found(session, is_own=False) if is_retry else Found(None, answering=answering)


def is_told_by_history(conversation: Conversation, caller: Caller | None = None) -> bool:
    """A launch's id does not name a conversation: it may hold several, or resume an old one."""
    caller = caller or conversation.caller
    if caller.thread.id or conversation.agent.names_threads:
        return caller.anonymous
    is_launch = caller.given_id.startswith(sessions.RUN_PREFIX)
    return caller.anonymous or is_launch or caller.thread.subagent


def likeliest(
    alike: list[Session], conversation: Conversation, answering: Container[int]
) -> Session | None:
    """Clients may open with the same words. A request is a retry only if it has had no answer."""
    history, account = conversation.history, conversation.origin.account

    def is_taken(session: Session) -> bool:
        """This very request is being answered there, or has been."""
        step = "SELECT prompt_tokens FROM store_step WHERE digest = %s AND session_id = %s"
        if session.pk in answering and session.digest == history.end.digest:
            return True
        if not history.newest_step:  # an answer that did not reach its client does not count
            return session.opened or session.digest != history.end.digest
        return bool(sql.value(step, history.end.digest, session.pk))

    if conversation.purpose is not Purpose.STEP or (len(alike) == 1 and history.newest_step):
        return alike[0]
    if not history.newest_step:
        return next(
            (each for each in alike if each.account == account and not is_taken(each)), None
        )
    before = history.place_before(history.newest_step)
    behind = [each for each in alike if each.head == before and each.pk not in answering]
    behind.sort(key=lambda each: each.account != account)
    is_open = alike[0].head == before or is_taken(alike[0])
    return behind[0] if behind and is_open else alike[0]


def within_launch(conversation: Conversation) -> Session | None:
    caller, history = conversation.caller, conversation.history
    own = f"given_id = %s AND {UNNAMED} AND branch = 0"
    if alike := by_history(caller.workspace, history, "given_id = %s", caller.given_id):
        return alike[0]
    if history.newest_step:  # it is resumed
        launched = f"(given_id = '' OR given_id LIKE '{sessions.RUN_PREFIX}%%')"
        if alike := by_history(caller.workspace, history, launched):
            return alike[0]
    latest = "ORDER BY active_at DESC LIMIT 1"
    session = sql.first(Session, f"{own} AND root = %s {latest}", caller.given_id, history.root)
    if session or not history.tallies[-1].summary_depth:
        return session
    # The agent has compacted by itself, and only a launch with one conversation leaves no doubt.
    known = sql.every(Session, f"{own} AND subagent = %s", caller.given_id, caller.thread.subagent)
    return known[0] if len(known) == 1 else None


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


def by_history(workspace: str, history: History, among: str, *values: str) -> list[Session]:
    """The sessions whose line the history extends, or which have served this very point."""
    alike = f"root = %s AND root != '' AND workspace = %s AND {UNNAMED} AND {among}"
    scope = history.root, workspace, *values
    recent = history.chain[-RECENT_PLACES:]
    marks = ", ".join(["%s"] * len(recent))
    extended, continued = f"digest IN ({marks})", f"settled_digest IN ({marks})"
    served = "id IN (SELECT session_id FROM store_step WHERE digest = %s)"
    found = sql.every(
        Session,
        f"{alike} AND ({extended} OR ({continued} AND settled_depth > 0) OR {served}) "
        f"ORDER BY {extended} DESC, {served} DESC, depth DESC, active_at DESC LIMIT {MOST_ALIKE}",
        *(*scope, *recent, *recent, history.end.digest),
        *(*recent, history.end.digest),
    )
    if found or history.end.depth < RECENT_PLACES:
        return found
    behind = sql.every(
        Session, f"{alike} AND depth < %s ORDER BY depth DESC", *scope, history.end.depth
    )
    return [each for each in behind if follows(each, history)]


def by_earlier_step(conversation: Conversation) -> Session | None:
    """An agent may have only the older part of its history summarised."""
    history, workspace = conversation.history, conversation.caller.workspace
    steps = Step.objects.filter(digest__in=history.chain[2:][-RECENT_PLACES:])
    steps = steps.filter(session__workspace=workspace, session__root=history.root)
    step = steps.filter(session__given_id="", session__thread="").order_by("number", "pk").last()
    return step.session if step else None


def gone_past(conversation: Conversation) -> Session | None:
    """For a step that is stored late: another node may have stored the steps after it first."""
    history, caller = conversation.history, conversation.caller
    if not is_told_by_history(conversation):
        return None
    further = Session.objects.filter(
        root=history.root,
        workspace=caller.workspace,
        given_id=caller.given_id,
        depth__gt=history.end.depth,
    ).filter(account=conversation.origin.account)
    at = history.newest_step
    here = Original.objects.filter(
        session=OuterRef("pk"), position=at, trail=history.tallies[at + 1].trail
    )
    lacks_step = ~Exists(Step.objects.filter(session=OuterRef("pk"), digest=history.end.digest))
    return further.filter(lacks_step, Exists(here) | Q(step_count=0)).order_by("active_at").last()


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
            known = identify(conversation, caller, found.answering).session
            return known or sessions.create(caller, history, fields)
    if caller.given_id and is_told_by_history(conversation, caller):
        # Within a known agent's launch, a prompt that ctxweb does not know is a subagent's.
        named = sessions.by_public_id(caller.given_id)
        is_subagent = caller.thread.subagent or bool(
            named and caller.agent == "other" != named.agent
        )
        caller = replace(caller, thread=Thread(MADE_UP + secrets.token_hex(6), is_subagent))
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
