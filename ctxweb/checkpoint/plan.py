"""The latest todo list and the latest approved plan."""

from ctxweb.agents.effects import Approved, Listed, TaskSet
from ctxweb.checkpoint.frame import fenced
from ctxweb.checkpoint.sources import Sources
from ctxweb.core import tokens
from ctxweb.core.cut import Fold

FINISHED = ("completed", "done", "cancelled")


def plan(sources: Sources, fold: Fold, budget: int) -> str:
    """As of the end of the history, but for what the tail shows whole."""
    items: dict[str, tuple[str, str]] = {}
    approved, listed_at = "", 0
    for done in sources.effects:
        match effect := done.effect:
            case Listed():
                items = {f"{at}.": item for at, item in enumerate(effect.items, 1)}
                items, listed_at = items if done.position < fold.cut else {}, done.position
            case TaskSet(state="deleted"):
                items.pop(f"#{effect.id}", None)
            case TaskSet():
                state, text = items.get(f"#{effect.id}", ("pending", ""))
                items[f"#{effect.id}"] = effect.state or state, effect.text or text
                listed_at = done.position
            case Approved():
                approved = effect.plan if done.position < fold.cut else ""

    heading = f"### Todo list, as of step {sources.step_of(listed_at)}"
    todo = listing(heading, items)
    if tokens.count(todo) > budget / (2 if approved else 1):
        still_open = {key: item for key, item in items.items() if item[0] not in FINISHED}
        todo = tokens.within(listing(f"{heading}, without what is done", still_open), budget)
    approved = tokens.within(approved, max(budget - tokens.count(todo), 0))
    return "\n\n".join(filter(None, [todo, approved and f"### Approved plan\n{fenced(approved)}"]))


def listing(heading: str, items: dict[str, tuple[str, str]]) -> str:
    lines = [f"- {key} [{state}] {text}" for key, (state, text) in items.items() if text]
    return "\n".join([heading, *lines]) if lines else ""
