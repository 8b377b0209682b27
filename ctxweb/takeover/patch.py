"""A change to a configuration file that can be taken back, whatever was edited since."""

from typing import Any

from msgspec import Struct

from ctxweb.access import TOKEN_HEADER
from ctxweb.agents.setup import Document, Key, Values, lookup, with_values
from ctxweb.core.errors import Invalid
from ctxweb.core.history import digest_of
from ctxweb.takeover import hunks
from ctxweb.takeover.formats import MARK_COMMENT, BadSyntax, Format


class Unsafe(Invalid):
    """The text is written in a way that ctxweb cannot edit without changing something else."""


class Change(Struct, omit_defaults=True):
    key: Key
    before: Any  # None: there was no such key
    after: Any
    # Headers are secret, so only their digest is kept, and how much of their start is the user's.
    seal: str = ""
    theirs: int = 0

    def sealed(self) -> "Change":
        if not isinstance(self.after, str) or TOKEN_HEADER not in (self.key[-1] + self.after):
            return self
        if self.before and self.after.startswith(str(self.before)):
            return Change(self.key, None, None, digest_of(self.after), len(self.before))
        return Change(self.key, self.before, None, digest_of(self.after))

    def as_found(self, document: Document) -> "Change | None":
        """With its values, if the document still holds what was written."""
        value = lookup(document, *self.key)
        if not self.seal:
            return self if value == self.after else None
        if digest_of(str(value)) != self.seal:
            return None
        return Change(self.key, value[: self.theirs] or self.before, value)


class Patch(Struct):
    """Holds what was replaced and nothing around it, where keys may stand."""

    changes: list[Change]
    hunks: list[hunks.Hunk]
    digest: str  # of the text as written

    def in_force(self, document: Document) -> list[Change]:
        return [found for change in self.changes if (found := change.as_found(document))]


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
    plain = [Change(tuple(map(str, each.key)), each.before, each.after) for each in changes]
    sealed = [change.sealed() for change in plain]
    return text, Patch(sealed, hunks.between(original, text), digest_of(text))


def revert(form: Format, text: str, patch: Patch) -> str:
    """A value that the user has changed since is theirs, and stays."""
    if digest_of(text) == patch.digest:
        return hunks.undo(text, patch.hunks)
    document = form.load(text)
    changes = patch.in_force(document)
    wanted = pruned(with_values(document, {change.key: change.before for change in changes}))
    # By line gives back the very bytes; by key also works where those lines were touched.
    for way in (by_line, by_key):
        try:
            reverted = way(form, text, patch)
            if pruned(form.load(reverted)) == wanted:
                return MARK_COMMENT.sub("", reverted)
        except (BadSyntax, LookupError):
            continue
    keys = ", ".join(".".join(change.key) for change in changes)
    raise Unsafe(f"cannot restore {keys} without changing something else")


def by_line(form: Format, text: str, patch: Patch) -> str:
    return hunks.undo(text, patch.hunks)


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
    return {name: member for name, member in members.items() if member not in (None, {}, [])}
