"""Providers' prompt caches and their bills. Written apart from the code under test."""

import json
from hashlib import sha256
from itertools import accumulate

from tests.support.provider import SUMMARY, Answer, completion

PRICE = {"input": 4, "output": 20, "cacheRead": 0.4, "cacheWrite": 5}
SMALLEST, BLOCK = 1_024, 128  # tokens
LOOK_BACK = 20  # pieces before a marker


class AutomaticCache:
    """Keeps each prefix that it has seen, reads whole blocks, and takes no fee for writing."""

    def __init__(self, provider):
        provider.window = 10**6
        provider.on_step = provider.on_summary = self.answer
        self.kept, self.bill = set(), 0

    def answer(self, call):
        digests = accumulate(call.units, chained, initial=call.model)
        sizes = list(accumulate((len(unit) // 4 for unit in call.units), initial=0))
        read, written = self.use(call, list(zip(digests, sizes, strict=True)))
        plain = sizes[-1] - read - written
        tokens = {"input": plain, "output": 7, "cacheRead": read, "cacheWrite": written}
        self.bill += sum(PRICE[kind] * count for kind, count in tokens.items()) / 1e6
        answer = completion(call, SUMMARY if call.is_summary else "Noted.", plain + read, read)
        more = b'"cache_creation_input_tokens": %d, "input_tokens"' % written
        return Answer([chunk.replace(b'"input_tokens"', more) for chunk in answer.chunks])

    def use(self, call, prefixes):
        read = max((size for digest, size in prefixes if digest in self.kept), default=0)
        self.kept |= {digest for digest, size in prefixes if size >= SMALLEST}
        return read - read % BLOCK, 0

    def drop(self):
        self.kept.clear()


class ExplicitCache(AutomaticCache):
    """Keeps only the prefixes that end in a marker, as Anthropic does. For Messages."""

    def use(self, call, prefixes):
        body = call.body
        said = [block for message in body["messages"] for block in blocks(message)]
        pieces = [*body.get("tools", []), *body["system"], *said]
        marked = [
            (digest, size)
            for piece, (digest, size) in zip(pieces, prefixes[1:], strict=True)
            if "cache_control" in json.dumps(piece) and size >= SMALLEST
        ]
        end = marked[-1][1] if marked else 0
        near = (
            each for mark in marked for each in prefixes[: prefixes.index(mark) + 1][-LOOK_BACK:]
        )
        read = max((size for digest, size in near if digest in self.kept), default=0)
        self.kept |= {digest for digest, _ in marked}
        return read, end - read


def blocks(message):
    return message["content"] if isinstance(message["content"], list) else [message["content"]]


def chained(digest, unit):
    return sha256((digest + unit).encode()).hexdigest()
