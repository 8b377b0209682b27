"""Reads requests, and keeps what it worked out for each branch of each conversation.

An agent resends everything at each step, so only messages with new bytes are decoded, hashed and
counted.
"""

from dataclasses import replace

from ctxweb import agents
from ctxweb.agents.base import Agent
from ctxweb.core.phrases import phrase
from ctxweb.prompt import reading
from ctxweb.prompt.conversation import Conversation, Origin, Preamble
from ctxweb.prompt.reading import Branch
from ctxweb.protocols.items import fingerprint
from ctxweb.protocols.request import Request
from ctxweb.service.cache import MEGABYTE, Cache
from ctxweb.store import notices

REMEMBERED_SECONDS = 1_800
HISTORY_BYTES = 256 * MEGABYTE
BYTES_A_MESSAGE = 700  # its outline, its digests and its totals
MOST_BRANCHES = 8  # of one conversation
CROWDED = phrase(
    "More conversations are at work than this process keeps in memory, so some steps are read "
    "again from their start, which is slower. Another node would share the load."
)


class Reader:
    def __init__(self) -> None:
        self.hits = self.misses = 0  # of the requests that hold a step of the model
        self._preambles: Cache[bytes, Preamble] = Cache(8 * MEGABYTE, REMEMBERED_SECONDS)
        self._branches: Cache[tuple[str, Agent, bytes], list[Branch]] = Cache(
            HISTORY_BYTES, REMEMBERED_SECONDS
        )

    def read(
        self,
        request: Request,
        origin: Origin,
        agent: Agent | None = None,
        may_estimate: bool = False,
    ) -> Conversation:
        """`agent` sorts the text in place of the one that the request comes from.

        With `may_estimate`, much new text is not counted, which would take most of the time.
        """
        lead, opening = request.opening()
        fingerprints = request.items.fingerprints
        preamble = self._preamble(request, fingerprints[:lead])
        agent = agent or agents.recognise(origin.headers, preamble.system)

        # Up to the model's first step, a conversation is unlike others and stays as it is.
        key = request.protocol.name, agent, fingerprint(b"".join(fingerprints[lead:opening]))
        known = self._branches.get(key) or []
        branch = reading.continued(known, request, lead, opening, agent, preamble, may_estimate)
        if branch.estimated:
            return reading.conversation_of(request, origin, agent, preamble, lead, branch)
        if branch.history.newest_step > opening:
            self.hits, self.misses = self.hits + bool(known), self.misses + (not known)
        others = [each for each in known if each.history.settled not in branch.history]
        self._keep(key, [branch, *others][:MOST_BRANCHES])
        return reading.conversation_of(request, origin, agent, preamble, lead, branch)

    def counted(self, conversation: Conversation) -> Conversation:
        if not conversation.estimated:
            return conversation
        exact = self.read(conversation.request, conversation.origin, conversation.agent)
        return replace(conversation, history=exact.history, estimated=False)

    def _keep(self, key: tuple[str, Agent, bytes], branches: list[Branch]) -> None:
        crowded_out = self._branches.crowded_out
        messages = sum(len(each.history) + 1 for each in branches)
        self._branches.put(key, branches, messages * BYTES_A_MESSAGE)
        if self._branches.crowded_out > crowded_out:
            notices.add(CROWDED)

    def _preamble(self, request: Request, lead: list[bytes]) -> Preamble:
        key = b"".join([*map(fingerprint, reading.preamble_fields(request)), *lead])
        if (preamble := self._preambles.get(key)) is None:
            preamble = reading.read_preamble(request, len(lead))
            self._preambles.put(key, preamble, len(preamble.system) + 500)
        return preamble
