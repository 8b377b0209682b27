"""A change to a configuration file that can be taken back, whatever was edited since."""

from difflib import SequenceMatcher
from typing import Any

from msgspec import Struct

from ctxweb.agents.setup import Document, Key, Values, lookup, with_values
from ctxweb.core.history import digest_of
from ctxweb.takeover.formats import MARK_COMMENT, Format, Unreadable


class Unsafe(ValueError):
    """The text is written in a way that ctxweb cannot edit without changing something else."""


class Change(Struct):
    key: Key
    before: Any  # None: there was no such key
    after: Any


class Hunk(Struct):
    line: int  # in the text as written
    before: list[str]
    after: list[str]


class Patch(Struct):
    """Holds the changed lines and no others, which may hold keys."""

    changes: list[Change]
    hunks: list[Hunk]
    digest: str  # of the text as written

    def in_force(self, document: Document) -> list[Change]:
        return [change for change in self.changes if lookup(document, *change.key) == change.after]


def apply(form: Format, original: str, values: Values) -> tuple[str, Patch]:
    document = form.load(original)
    changes = [Change(key, lookup(document, *key), value) for key, value in values.items()]
    changes = [change for change in changes if change.before != change.after]
    text = original
    try:
        for change in changes:
            text = form.put(text, change.key, change.after, marked=True)
        safe = form.load(text) == with_values(document, values)
    except (ValueError, TypeError, AttributeError):
        safe = False
    if not safe:
        keys = ", ".join(sorted({key[0] for key in values}))
        raise Unsafe(f"cannot set {keys} without changing something else")
    before, after = original.splitlines(keepends=True), text.splitlines(keepends=True)
    differences = SequenceMatcher(None, before, after, autojunk=False).get_opcodes()
    hunks = [Hunk(c, before[a:b], after[c:d]) for tag, a, b, c, d in differences if tag != "equal"]
    return text, Patch(changes, hunks, digest_of(text))


def revert(form: Format, text: str, patch: Patch) -> str:
    """A value that the user has changed since is theirs, and stays."""
    if digest_of(text) == patch.digest:
        lines = text.splitlines(keepends=True)
        for hunk in reversed(patch.hunks):
            lines[hunk.line : hunk.line + len(hunk.after)] = hunk.before
        return "".join(lines)
    document = form.load(text)
    changes = patch.in_force(document)
    wanted = pruned(with_values(document, {change.key: change.before for change in changes}))
    # By line gives back the very bytes; by key also works where those lines were touched.
    for way in (by_line, by_key):
        try:
            reverted = way(form, text, patch)
            if pruned(form.load(reverted)) == wanted:
                return MARK_COMMENT.sub("", reverted)
        except (Unreadable, LookupError):
            continue
    keys = ", ".join(".".join(change.key) for change in changes)
    raise Unsafe(f"cannot restore {keys} without changing something else")


def by_line(form: Format, text: str, patch: Patch) -> str:
    for hunk in patch.hunks:
        written = "".join(hunk.after)
        if not written or written not in text:
            raise LookupError
        text = text.replace(written, "".join(hunk.before), 1)
    return text


def by_key(form: Format, text: str, patch: Patch) -> str:
    text = MARK_COMMENT.sub("", text)
    for change in reversed(patch.in_force(form.load(text))):
        if change.before is not None:
            text = form.put(text, change.key, change.before, marked=False)
            continue
        key, document = change.key, form.load(text)
        while len(key) > 1 and len(lookup(document, *key[:-1])) == 1:
            key = key[:-1]
        text = form.drop(text, key)
    return text


def pruned(value: Any) -> Any:
    """Without the keys that say nothing."""
    if isinstance(value, list):
        return [pruned(item) for item in value]
    if not isinstance(value, dict):
        return value
    members = {name: pruned(member) for name, member in value.items()}
    return {name: member for name, member in members.items() if member not in (None, {})}
