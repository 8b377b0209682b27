"""What the policy is shown of a session between its requests: its history as it is stored."""

from dataclasses import replace

from ctxweb import agents
from ctxweb.agents.effects import root_of
from ctxweb.core.edits import InForce
from ctxweb.core.history import History
from ctxweb.core.messages import Kind
from ctxweb.core.size import Size
from ctxweb.policy.view import Originals, View
from ctxweb.store import notes, originals
from ctxweb.store.models import Original, Session

Line = Original.Line


def beside_the_history(session_id: int) -> Originals:
    replaced = (part for each in originals.load(session_id, Line.REPLACED) for part in each.parts)
    results = sorted(
        (part for part in replaced if part.kind is Kind.RESULT), key=lambda p: len(p.text)
    )
    cleared = {part.call_id: part.text for part in results}
    return Originals((), originals.load(session_id, Line.EARLIER), cleared)


def directory_of(workspace: str) -> str:
    """A client may have given its workspace a mere name."""
    return workspace if root_of(workspace) else ""


def stored(session: Session) -> View:
    loaded = list(originals.load_with_entries(session.pk))
    messages = [message for message, _ in loaded]
    history = History().continued(0, [entry for _, entry in loaded])
    directory = directory_of(session.workspace)
    text = replace(beside_the_history(session.pk), messages=messages, directory=directory)
    return View(history, Size(), agents.named(session.agent), text, notes.of(session.pk))


def sized(view: View, session: Session, in_force: InForce) -> View:
    """With a preamble that makes it as large as the session's last prompt."""
    meter = session.meter
    count = meter.counted + round((session.tokens - meter.reported) / meter.ratio)
    return replace(view, preamble=Size(system=max(count - view.size(in_force).total, 0)))
