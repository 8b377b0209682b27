"""Tells the text that an agent puts on the user's side from what the person typed."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ctxweb.core.messages import Kind, Part

OPENING_TAG = re.compile(r"^[ \t]*+<([\w-]++)([^<>\n]*+)>", re.MULTILINE)


class Label(NamedTuple):
    kind: Kind
    topic: str = ""


EVENT = Label(Kind.EVENT)
SUMMARY = Label(Kind.SUMMARY)


def standing(topic: str = "") -> Label:
    """A later text on the same topic replaces this one. Texts without a topic add up."""
    return Label(Kind.STANDING, topic)


class Element(NamedTuple):
    tag: str
    start: int
    inside: int  # where its content starts
    end: int


@dataclass(frozen=True)
class Injected:
    """An agent's own text, known by how it opens or by the tag around it."""

    openings: Mapping[str, Label] = field(default_factory=dict)
    # An element whose content has a known opening takes that label instead of its tag's.
    tags: Mapping[str, Label] = field(default_factory=dict)

    def label_of(self, text: str, start: int = 0) -> Label | None:
        head = text[start : start + 200].lstrip()
        return next((label for key, label in self.openings.items() if head.startswith(key)), None)

    def split(self, text: str, otherwise: Kind) -> list[Part]:
        """Only elements at either end are the agent's: one in the middle was pasted."""
        if label := self.label_of(text):
            return [Part(label.kind, text, name=label.topic)]
        elements = list(self.elements(text))
        before: list[Part] = []
        after: list[Part] = []
        start, end = 0, len(text)
        for element in elements:
            if text[start : element.start].strip():
                break
            before.append(self.part(text, element))
            start = element.end
        for element in reversed(elements[len(before) :]):
            if text[element.end : end].strip():
                break
            after.append(self.part(text, element))
            end = element.start
        # Agents add and drop white space around a prompt when they render it again.
        rest = text[start:end].strip()
        label = self.label_of(rest) or Label(otherwise)
        middle = [Part(label.kind, rest, name=label.topic)] if rest else []
        return [*before, *middle, *reversed(after)]

    def elements(self, text: str) -> Iterator[Element]:
        """Each known element that starts and ends a line."""
        position = 0
        while self.tags and (opening := OPENING_TAG.search(text, position)):
            position = opening.end()
            if opening[1] not in self.tags:
                continue
            closing = re.compile(rf"</{opening[1]}>[ \t\r]*+$", re.MULTILINE).search(text, position)
            if not closing:
                return
            yield Element(opening[1], opening.start(), position, closing.end())
            position = closing.end()

    def part(self, text: str, element: Element) -> Part:
        label = self.label_of(text, element.inside) or self.tags[element.tag]
        return Part(label.kind, text[element.start : element.end].strip(), name=label.topic)
