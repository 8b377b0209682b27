"""Keeps secrets out of what ctxweb writes: `Secrets.of(messages).mask(text)`.

Mask a text before it is shortened, since half a secret may not be recognised.
"""

import logging
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from ahocorasick_rs import BytesAhoCorasick, MatchKind
from msgspec.structs import replace

from ctxweb.core import calls
from ctxweb.core import secret_rules as rules
from ctxweb.core.messages import Kind, Message, Part
from ctxweb.core.phrases import Phrase, phrase
from ctxweb.core.secret_rules import Span
from ctxweb.core.secret_values import is_mixed

Found = TypeVar("Found")

MASK = "[secret]"
REMEMBERED = 80_000  # texts
SECRET_FILE = re.compile(
    r"(?:^|[/\\\s\"'<])(?:[\w-]{0,40}\.env(?:\.[\w-]{1,20}){0,3}(?<!process\.env)|\.envrc|\.dev\.vars"
    r"|[._]netrc|\.pgpass|\.pypirc|\.git-credentials|\.aws[/\\]credentials"
    r"|\.?(?:credentials|secrets?)\.(?:json|ya?ml|toml)|id_(?:rsa|dsa|ecdsa|ed25519))"
    r"(?<!example)(?<!sample)(?<!template)(?<!dist)(?<!\.[jt]s)(?![^\s\"';|&)])"
)


def is_secret_file(path: str) -> bool:
    """Such as `.env`, which is made to hold secrets; not `.env.example`."""
    return bool(SECRET_FILE.search(path))


def once_for_a_text(find: Callable[[str], Found]) -> Callable[[str], Found]:
    """Each checkpoint asks about every text again. Python hashes a string only once."""
    found: dict[int, Found] = {}  # by hash, so that it keeps no text in memory

    def remembering(text: str) -> Found:
        if (answer := found.get(hash(text))) is None:
            if len(found) >= REMEMBERED:
                found.clear()
            answer = found[hash(text)] = find(text)
        return answer

    return remembering


@once_for_a_text
def spans_in(text: str) -> tuple[Span, ...]:
    return tuple(rules.spans_in(text))


@once_for_a_text
def touches_secret_file(arguments: str) -> bool:
    meaning = calls.understand(Part(Kind.CALL, arguments))
    return any(map(is_secret_file, [meaning.command, *meaning.files]))


def values_in(text: str) -> Iterator[str]:
    for start, end in spans_in(text):
        yield text[start:end]
        if "PRIVATE KEY" in text[max(start - 25, 0) : start]:
            yield from rules.KEY_LINE.findall(text[start:end].replace("\\n", "\n"))


def is_distinctive(value: str) -> bool:
    """A password such as `sunshine` is hidden where it is set, and not wherever the word occurs."""
    return len(value) >= (6 if is_mixed(value) else 12 if value.isalpha() else 10)


class Secrets:
    """The secrets of one session. Each is hidden wherever it stands, even without its name."""

    def __init__(self, values: Iterable[str] = ()) -> None:
        found = set(values)
        self.exist = bool(found)
        self.values = frozenset(filter(is_distinctive, found))
        self._hidden: set[str] = set()
        patterns = [rules.flat(value) for value in self.values]
        self._finder = BytesAhoCorasick(patterns, MatchKind.LeftmostLongest) if patterns else None

    @classmethod
    def of(cls, messages: Iterable[Message], texts: Iterable[str] = ()) -> "Secrets":
        """Give it the whole session, and any `texts` that belong to it, such as notes."""
        values = {value for text in texts for value in values_in(text)}
        secret_calls = set()
        for part in (part for message in messages for part in message.parts):
            if spans_in(part.text):
                values.update(values_in(part.text))
            if part.kind is Kind.CALL and touches_secret_file(part.text):
                secret_calls.add(part.call_id)
                values.update(rules.values_in_secret_file(calls.understand(part).text))
            elif part.kind is Kind.RESULT and part.call_id in secret_calls:
                values.update(rules.values_in_secret_file(part.text))
        return cls(values)

    @property
    def count(self) -> int:
        """How many different secrets have been masked so far."""
        return len(self._hidden)

    def found_in(self, text: str) -> bool:
        return bool(spans_in(text) or self._known_in(text))

    def mask(self, text: str) -> str:
        if isinstance(text, Phrase):  # a page puts it together again from its values
            return phrase(text.code, **self.mask_all(text.values))
        spans = [*spans_in(text), *self._known_in(text)]
        if spans:
            spans += Secrets(set(values_in(text)) - self.values)._known_in(text)
        pieces, reached = [], 0
        for start, end in sorted(spans, key=lambda span: (span[0], -span[1])):
            if start >= reached:
                pieces += [text[reached:start], MASK]
                self._hidden.add(text[start:end])
            reached = max(reached, end)
        return "".join([*pieces, text[reached:]]) if pieces else text

    def mask_all(self, value: Any) -> Any:
        """Every string in a value that was decoded from JSON."""
        if isinstance(value, dict):
            return {key: self.mask_all(member) for key, member in value.items()}
        if isinstance(value, list | tuple):
            return [self.mask_all(member) for member in value]
        return self.mask(value) if isinstance(value, str) else value

    def masked(self, message: Message) -> Message:
        parts = (replace(part, text=self.mask(part.text)) for part in message.parts)
        return Message(message.role, tuple(parts))

    def _known_in(self, text: str) -> list[Span]:
        found = self._finder.find_matches_as_indexes(rules.flat(text)) if self._finder else []
        return [(start, end) for _, start, end in found]


def mask(text: str) -> str:
    """For a text that stands alone, such as a title or an error."""
    return Secrets().mask(text)


class MaskingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return mask(super().format(record))
