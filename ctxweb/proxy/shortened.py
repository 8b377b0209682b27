"""Puts back the results that an agent has shortened since it first sent them.

Gemini CLI cuts old results by the size of its own history, which no fold reduces. From 256 KB on
it does so ever more often, and at last at each step, and the provider's cache breaks every time.
"""

import re
from collections.abc import Hashable
from dataclasses import dataclass, replace

from ctxweb.core.messages import Kind
from ctxweb.protocols.base import Protocol
from ctxweb.protocols.items import Items
from ctxweb.protocols.request import Request
from ctxweb.protocols.wire import Raw, decode
from ctxweb.store.cache import MEGABYTE, Cache

MOST_BYTES, REMEMBERED_SECONDS = 128 * MEGABYTE, 3_600


@dataclass(frozen=True)
class Last:
    """A conversation's latest request."""

    as_sent: list[bytes]  # its items' fingerprints
    whole: Items


class WholeResults:
    """What a process has not seen whole stays as it first came, at the cost of one cache miss."""

    def __init__(self) -> None:
        self._last: Cache[Hashable, Last] = Cache(MOST_BYTES, REMEMBERED_SECONDS)

    def restored(self, key: Hashable, request: Request, sign: re.Pattern[bytes]) -> Request:
        last, items = self._last.get(key) or Last([], Items()), request.items
        kept = 0
        for before, now in zip(last.as_sent, items.fingerprints, strict=False):
            old, new = last.whole[kept], items[kept]
            if before != now and not shortens(request.protocol, old, new, sign):
                break
            kept += 1
        if last.whole.fingerprints[:kept] != items.fingerprints[:kept]:
            whole = [*last.whole.stretch(0, kept), *items.stretch(kept, len(items))]
            body = request.rewritten(whole, {})
            request = replace(Request.split(request.protocol, body), is_restored=True)
        self._last.put(key, Last(items.fingerprints, request.items), len(request.body))
        return request


def shortens(protocol: Protocol, old: Raw, new: Raw, sign: re.Pattern[bytes]) -> bool:
    def but_for_results(item: Raw) -> list[tuple[str, str]]:
        parts = (part for part in protocol.read(decode(item)).parts if part.kind is not Kind.MEDIA)
        return [(part.call_id, "" if part.kind is Kind.RESULT else part.text) for part in parts]

    return bool(sign.search(new)) and but_for_results(old) == but_for_results(new)
