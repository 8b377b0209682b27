"""What this process has lately seen of clients that send no id."""

from ctxweb.agents.base import Purpose
from ctxweb.prompt.conversation import Conversation
from ctxweb.service.cache import Cache
from ctxweb.store import identity
from ctxweb.store.models import Session

REMEMBERED_SECONDS = 1_800
MOST_CLIENTS = 10_000
STEPS_WITHOUT_TOOLS = 2  # that a conversation must go on for, to be one again


class Clients:
    def __init__(self) -> None:
        self.answering: list[int] = []  # the sessions that wait for a reply, once for each
        self._send_tools: Cache[tuple[str, ...], bool] = Cache(MOST_CLIENTS, REMEMBERED_SECONDS)
        self._compacted: Cache[tuple[str, ...], int] = Cache(MOST_CLIENTS, REMEMBERED_SECONDS)

    def identify(self, conversation: Conversation) -> identity.Found:
        client = client_of(conversation)
        found = identity.identify(conversation, answering=self.answering)
        if conversation.purpose is Purpose.COMPACTION and found.session:
            self._compacted.put(client, found.session.pk, 1)
        elif conversation.purpose is Purpose.STEP and conversation.preamble.has_tools:
            self._send_tools.put(client, True, 1)
        is_compacted = conversation.history.tallies[-1].summary_depth
        if not found.session and is_compacted and identity.is_told_by_history(conversation):
            # Nothing of its old history is left, but its request for the summary had it.
            compacted = Session.objects.filter(workspace=conversation.caller.workspace)
            found = identity.Found(compacted.filter(pk=self._compacted.get(client) or 0).first())
            self._compacted.pop(client)
        return found

    def is_side_call(self, conversation: Conversation, session: Session | None) -> bool:
        """A call without tools, from a client that otherwise sends them."""
        history = conversation.history
        if conversation.purpose is not Purpose.STEP or conversation.preamble.has_tools:
            return False
        if session is None:
            stands_alone = conversation.agent.name == "other" and not history.newest_step
            is_unnamed = identity.is_told_by_history(conversation)
            return (
                stands_alone and is_unnamed and bool(self._send_tools.get(client_of(conversation)))
            )
        if history.root != session.root:
            return session.sends_tools
        known = history.ends[min(session.depth, history.end.depth)]
        goes_on = history.tallies[-1].steps - history.tallies[known].steps >= STEPS_WITHOUT_TOOLS
        return session.sends_tools and conversation.agent.name == "other" and not goes_on


def client_of(conversation: Conversation) -> tuple[str, ...]:
    origin = conversation.origin
    return origin.provider, origin.account, origin.headers.get("user-agent", "")[:200]
