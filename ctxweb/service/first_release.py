"""Sessions that release 0.1.0 stored go on being read as it read them.

Places are digests over typed text. That release took more text for typed, and knew fewer agents,
so today's reading of the same request would not find the session's checkpoints.
"""

from dataclasses import replace
from functools import cached_property
from threading import Lock

from cachetools import LRUCache, cached
from django.db import Error
from django.db.models import Q

from ctxweb import agents
from ctxweb.prompt.conversation import Conversation
from ctxweb.service.reader import Reader
from ctxweb.store import identity
from ctxweb.store.models import Session


class FirstRelease:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        # No session gains the mark after the migration, so these answers keep.
        self._may_know = cached(LRUCache(10_000), lock=Lock())(may_know)

    @cached_property
    def _left_sessions(self) -> bool:
        return Session.objects.filter(first_sorting=True).exists()

    def as_stored(self, conversation: Conversation) -> Conversation:
        request, origin = conversation.request, conversation.origin
        agent = agents.as_first_known(origin.headers, conversation.preamble.system)
        earlier = None
        try:
            if agent is conversation.agent or not self._left_sessions:
                return conversation
            opening = replace(request, items=request.items[: request.opening()[1]])
            start = self._reader.read(opening, origin, agent)
            if not self._may_know(origin.session_id, start.caller.workspace, start.history.root):
                return conversation
            earlier = self._reader.read(request, origin, agent, may_estimate=True)
            then, now = (identity.identify(each).session for each in (earlier, conversation))
        except Error:  # the planner tells the user, and falls back on what it remembers
            return earlier or conversation
        is_newer = now and not now.first_sorting
        return earlier if then and then.first_sorting and not is_newer else conversation


def may_know(given_id: str, workspace: str, root: str) -> bool:
    named = Q(given_id=given_id) if given_id else Q(workspace=workspace, root=root)
    return Session.objects.filter(named, first_sorting=True).exists()
