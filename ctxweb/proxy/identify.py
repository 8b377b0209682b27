"""Finds or starts a request's session, and loads its state for the policy. Blocking."""

from dataclasses import replace

from ctxweb.agents.base import Purpose
from ctxweb.checkpoint import laws
from ctxweb.core.edits import along
from ctxweb.core.gate import Gate
from ctxweb.core.history import Place
from ctxweb.core.messages import Kind
from ctxweb.policy.state import Conditions, State
from ctxweb.prompt.conversation import Conversation
from ctxweb.proxy import conditions, handover
from ctxweb.proxy.exchange import Exchange, SessionKey
from ctxweb.proxy.memory import Memory, name_for
from ctxweb.proxy.view import RequestView
from ctxweb.store import compactions, edits, gates, identity, notes, sessions, states
from ctxweb.store.cache import MEGABYTE, Cache
from ctxweb.store.identity import Found
from ctxweb.store.models import Session
from ctxweb.store.windows import Windows

REMEMBERED_SECONDS = 12 * 3_600
MOST_CLIENTS = 10_000
STEPS_WITHOUT_TOOLS = 2  # that a conversation must go on for, to be one again

Client = tuple[str, ...]


class Identifier:
    """With what this process has lately seen of clients that send no id."""

    def __init__(self, memory: Memory) -> None:
        self.memory = memory
        self.answering: list[int] = []  # the sessions that wait for a reply, once for each
        self._send_tools: Cache[Client, bool] = Cache(MOST_CLIENTS, 1_800)
        # By session: the summary that its agent has had written for its own compaction.
        self._summaries: Cache[int, tuple[Client, str]] = Cache(16 * MEGABYTE, REMEMBERED_SECONDS)

    def load(self, conversation: Conversation, known: Windows, may_write: bool = True) -> Exchange:
        history = conversation.history
        conversation, found = self.find(conversation)
        session, is_step = found.session, conversation.purpose is Purpose.STEP
        is_elsewhere = session is None or session.root != history.root or not session.step_count
        source = handover.asked_for(conversation, None if found.is_rival else session, may_write)
        if is_step and may_write and (session is None or found.is_rival):
            session, is_elsewhere = identity.start(conversation, found), True
        inherits = is_elsewhere and history.newest_step > 0
        if session and inherits and is_step and may_write:
            session, inherits = inherit(session, conversation), False

        given = conditions.for_request(conversation, known, session)
        if session and source and not session.subagent:
            session = handover.pin(session, source, conversation, given)
        if session:
            exchange = self.of_session(conversation, given, session, found.is_own, may_write)
        else:
            takes_gate = is_step or conversation.counts_tokens
            gate = Gate.of(sessions.first_selections(conversation.caller)) if takes_gate else None
            given = replace(given, session_id=name_for(conversation))
            exchange = Exchange(RequestView(conversation), given, State(), gate=gate)
        if inherits and not exchange.state.in_force.last_pin.depth:  # for this request alone
            shared = edits.of_origin((session or conversation.caller).workspace, history)
            in_force = edits.in_force(history, shared)
            exchange = replace(exchange, state=replace(exchange.state, in_force=in_force))
        return exchange

    def of_session(
        self,
        conversation: Conversation,
        given: Conditions,
        session: Session,
        is_own: bool = True,
        may_write: bool = True,
    ) -> Exchange:
        history, is_step = conversation.history, conversation.purpose is Purpose.STEP
        in_force, latest = self.memory.edits_of(session, history)
        if is_step and may_write and handover.is_too_large(in_force.handover, given):
            session = handover.refit(session, in_force.handover, conversation, given)
            in_force, latest = self.memory.edits_of(session, history)
        in_force = handover.for_request(in_force, conversation, session)
        is_like_a_step = conversation.preamble.has_tools or conversation.counts_tokens
        takes_gate = is_step or (is_like_a_step and not in_force.gates)
        return Exchange(
            RequestView(conversation, session.pk if is_step else None),
            given,
            states.load(session, in_force, latest),
            SessionKey(session.pk, session.public_id, session.edit_count, is_own),
            Gate.of(gates.selections_of(session)) if takes_gate else None,
            served=not is_step or was_served(session, history.end),
        )

    def reload(self, exchange: Exchange) -> Exchange:
        """With whatever has been written or pinned for its session since."""
        if not (key := exchange.stepping):
            return exchange
        session = sessions.get(key.pk)
        current = self.of_session(exchange.conversation, exchange.conditions, session, key.is_own)
        state = replace(current.state, meter=exchange.state.meter)
        return replace(current, view=exchange.view, state=state, served=True)

    def find(self, conversation: Conversation) -> tuple[Conversation, Found]:
        """Its session may show that what looked like a step is a side call."""
        found = identity.identify(conversation, answering=self.answering)
        is_continued = found.session and found.session.root == conversation.history.root
        if not is_continued and identity.is_told_by_history(conversation):
            found = replace(found, session=self._compacted_into(conversation) or found.session)
        if conversation.purpose is not Purpose.STEP:
            return conversation, found
        if conversation.preamble.has_tools:
            self._send_tools.put(client_of(conversation), True, 1)
        elif self._is_side_call(conversation, found.session):
            conversation = replace(conversation, purpose=Purpose.SIDE)
        return conversation, found

    def expect_summary(self, exchange: Exchange) -> None:
        """After the agent's own compaction, nothing but this text may be left of its history."""
        parts = (part for message in exchange.ending.said for part in message.parts)
        said = "".join(part.text for part in parts if part.kind is Kind.SAID)
        if exchange.session and (summary := without_spaces(laws.kept_part(said))):
            held = client_of(exchange.conversation), summary
            self._summaries.put(exchange.session.pk, held, len(summary))

    def _compacted_into(self, conversation: Conversation) -> Session | None:
        """In doubt there is none: another's instructions would be worse than a new session."""
        history, client = conversation.history, client_of(conversation)
        if not (depth := history.tallies[-1].summary_depth):
            return None
        parts = conversation.message(history.ends[depth] - 1).parts
        text = without_spaces("".join(part.text for part in parts if part.kind is Kind.SUMMARY))
        held = self._summaries.latest()
        matches = [pk for pk, (asker, summary) in held if asker == client and summary in text]
        alike = Session.objects.filter(pk__in=matches, workspace=conversation.caller.workspace)
        return alike[0] if len(alike) == 1 else None

    def _is_side_call(self, conversation: Conversation, session: Session | None) -> bool:
        """For a call without tools: whether its client otherwise sends them."""
        history, is_unknown = conversation.history, conversation.agent.name == "other"
        if session is None:
            stands_alone = is_unknown and not history.newest_step
            stands_alone &= identity.is_told_by_history(conversation)
            return stands_alone and bool(self._send_tools.get(client_of(conversation)))
        if history.root != session.root:
            return session.sends_tools
        known = history.ends[min(session.depth, history.end.depth)]
        goes_on = history.tallies[-1].steps - history.tallies[known].steps >= STEPS_WITHOUT_TOOLS
        return session.sends_tools and is_unknown and not goes_on


def client_of(conversation: Conversation) -> Client:
    origin = conversation.origin
    return origin.provider, origin.account, origin.headers.get("user-agent", "")[:200]


def without_spaces(text: str) -> str:
    return "".join(text.split())


def inherit(session: Session, conversation: Conversation) -> Session:
    """A history that began elsewhere brings along the edits and summaries that it shares."""
    history = conversation.history
    if along(history, edits.load(session)):
        return session
    if shared := edits.rows_of_origin(session.workspace, history):
        with sessions.changing(session.pk) as locked:
            if locked.edit_count != session.edit_count:
                raise edits.Outdated
            edits.add(locked, *map(edits.as_edit, shared))
            notes.inherit(locked, shared[0].session_id)
            if shared[-1].depth > 1:  # the same opening words alone make no fork
                handover.inherit(locked, shared[0].session)
        session = locked
    if not session.step_count and not states.open_jobs(session):
        compactions.inherit_summaries(session, history)
    return session


def was_served(session: Session, place: Place) -> bool:
    """A branch gets its own row only once it is known as one, which may be between two tries."""
    if edits.was_served(session, place):
        return True
    is_new_branch = session.branch and not session.step_count and session.parent_id
    return bool(is_new_branch) and edits.was_served(sessions.get(session.parent_id or 0), place)
