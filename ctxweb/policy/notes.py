"""The user's pinned notes. Between two folds a line tells of each change, and breaks no cache."""

from ctxweb.checkpoint import frame
from ctxweb.core.edits import Checkpoint, InForce
from ctxweb.policy.decision import Decision

PINNED = "The user has pinned this note, which holds from here on:\n{}"
UNPINNED = "The user has taken back this pinned note, which no longer holds:\n{}"


def pinned(decision: Decision, otherwise: list[str]) -> list[str]:
    """As a checkpoint would hold them. Notes that cannot be read now have not been taken back."""
    notes = decision.view.notes()
    return otherwise if notes is None else [frame.quoted(note).strip("\n") for note in notes]


def in_prompt(in_force: InForce) -> list[str]:
    lines = (edit.details for edit in reversed(in_force.reminders))
    told = next((line["notes"] for line in lines if isinstance(line.get("notes"), list)), None)
    if told is not None:
        return told
    text = in_force.checkpoint.text
    return frame.notes_in(text) if frame.NOTES in text else []  # this is asked at every step


def have_changed_since(decision: Decision, checkpoint: Checkpoint) -> bool:
    held = frame.notes_in(checkpoint.text)
    return bool(checkpoint.text) and pinned(decision, held) != held


def news(decision: Decision) -> tuple[str, list[str]]:
    """What the model has yet to be told, and the notes that it then knows."""
    known = in_prompt(decision.state.in_force)
    notes = pinned(decision, known)
    lines = [UNPINNED.format(note) for note in known if note not in notes]
    lines += [PINNED.format(note) for note in notes if note not in known]
    return "\n\n".join(lines), notes
