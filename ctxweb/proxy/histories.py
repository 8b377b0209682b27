"""Reads a body as a conversation, with what was worked out for the conversation's last request.

An agent resends everything at each step, so only new bytes are parsed, hashed and counted.
"""

import re
from dataclasses import dataclass
from itertools import islice

from ctxweb import agents
from ctxweb.agents.base import Agent
from ctxweb.core.phrases import phrase
from ctxweb.prompt import reading
from ctxweb.prompt.conversation import Conversation, Origin
from ctxweb.prompt.reading import Branch
from ctxweb.protocols.base import Protocol
from ctxweb.protocols.items import Prefix, fingerprint
from ctxweb.protocols.request import Request
from ctxweb.protocols.wire import TooLarge
from ctxweb.proxy.shortened import WholeResults
from ctxweb.store import notices
from ctxweb.store.cache import MEGABYTE, Cache

# Decoded, a value takes up to a hundred times the memory of its bytes.
MOST_MESSAGES, MOST_VALUES = 200_000, 5_000_000
# Outside strings, a comma or a bracket stands before each value.
UP_TO_A_VALUE = re.compile(rb'(?:[^",\[{]++|"(?:[^"\\]++|\\.?)*+"?)*+([,\[{]?)', re.DOTALL)

MOST_BYTES, REMEMBERED_SECONDS = 288 * MEGABYTE, 1_800
BYTES_A_MESSAGE = 775  # its outline, its digests, its totals and its place in the body
MOST_BRANCHES = 8  # of one conversation
LONG_BODY = 100_000  # bytes, from which a prefix spares more than it costs...
MOST_PREFIXES = 200  # ...since the body is held against this many
CROWDED = phrase(
    "More conversations are at work than this process keeps in memory, so some steps are read "
    "again from their start, which is slower. Another node would share the load."
)


@dataclass(frozen=True)
class Seen:
    branches: list[Branch]  # the latest first
    prefix: Prefix | None  # of the latest body


class Histories:
    def __init__(self) -> None:
        self.hits = self.misses = 0  # of the requests that hold a step of the model
        self._seen: Cache[tuple[str, Agent, bytes], Seen] = Cache(MOST_BYTES, REMEMBERED_SECONDS)
        self._results = WholeResults()

    def split(self, protocol: Protocol, body: bytes) -> Request:
        prefix = self._prefix_of(protocol, body) if len(body) >= LONG_BODY else None
        if has_too_many_values(prefix.cut_from(body) if prefix else body):
            raise TooLarge(f"the body is over the limit of {MOST_VALUES:,} values")
        request = Request.split(protocol, body, prefix)
        if len(request.items) > MOST_MESSAGES:
            raise TooLarge(f"the history is over the limit of {MOST_MESSAGES:,} messages")
        return request

    def read(self, request: Request, origin: Origin) -> Conversation:
        lead, opening = request.opening()
        preamble = reading.read_preamble(request, lead)
        agent = agents.recognise(origin.headers, preamble.system, preamble.has_tools)

        # Up to the model's first step, a conversation is unlike others and stays as it is.
        first_items = b"".join(request.items.fingerprints[lead:opening])
        key = request.protocol.name, agent, fingerprint(first_items)
        if agent.shortened and preamble.has_tools:
            whose = origin.provider, origin.session_id, origin.workspace
            request = self._results.restored((*key, *whose), request, agent.shortened)
        known = seen.branches if (seen := self._seen.get(key)) else []
        branch = reading.continued(known, request, lead, opening, agent, preamble)
        if branch.history.newest_step > opening:
            self.hits, self.misses = self.hits + bool(known), self.misses + (not known)

        others = [each for each in known if each.history.settled not in branch.history]
        prefix = Prefix.of(request.body, request.items) if len(request.body) >= LONG_BODY else None
        seen = Seen([branch, *others][:MOST_BRANCHES], prefix)
        size = BYTES_A_MESSAGE * sum(len(each.history) + 1 for each in seen.branches)
        if self._seen.put(key, seen, size):
            notices.add(CROWDED)
        return reading.conversation_of(request, origin, agent, preamble, lead, branch)

    def _prefix_of(self, protocol: Protocol, body: bytes) -> Prefix | None:
        latest = (seen.prefix for key, seen in self._seen.latest() if key[0] == protocol.name)
        likely = [p for p in islice(filter(None, latest), MOST_PREFIXES) if p.may_open(body)]
        likely.sort(key=lambda prefix: -prefix.length)
        return next((prefix for prefix in likely[:2] if prefix.opens(body)), None)


def has_too_many_values(body: bytes) -> bool:
    """A JSON library would build them all before it could count them."""
    if len(body) <= MOST_VALUES or sum(map(body.count, b",[{")) <= MOST_VALUES:
        return False
    marks = (True for found in UP_TO_A_VALUE.finditer(body) if found[1])
    return any(islice(marks, MOST_VALUES, None))
