"""The latest todo list and the latest approved plan."""

from ctxweb.agents.effects import Approved, Listed, TaskSet
from ctxweb.checkpoint import person
from ctxweb.checkpoint.frame import fenced, quoted
from ctxweb.checkpoint.sources import Sources
from ctxweb.core import tokens
from ctxweb.core.cut import Fold

FINISHED = ("completed", "done", "cancelled")


def plan(sources: Sources, fold: Fold, budget: int) -> str:
    """As of the end of the history, but for what the tail shows whole."""
    items: dict[str, tuple[str, str]] = {}
    approved, approved_at, listed_at = "", 0, 0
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
                approved_at = done.position
    if not (items or approved):
        return ""

    places = [each.place[0] for each in person.all_said(sources, fold)]

    def dated(title: str, position: int) -> str:
        before = sum(at <= position for at in places)
        facts = [sources.date_of(position), *[f"after the user's Message {before}"] * bool(before)]
        if before < len(places):
            facts.append(f"before Message {before + 1}, and a later message overrules it")
        return f"### {title} ({'; '.join(facts)})"

    heading = dated("Todo list", listed_at)
    todo = listing(heading, items)
    if tokens.count(todo) > budget / (2 if approved else 1):
        still_open = {key: item for key, item in items.items() if item[0] not in FINISHED}
        todo = tokens.within(listing(f"{heading}, without what is done", still_open), budget)
    approved = tokens.within(approved, max(budget - tokens.count(todo), 0))
    approved = approved and f"{dated('Approved plan', approved_at)}\n{fenced(approved)}"
    return "\n\n".join(filter(None, [todo, approved]))


def listing(heading: str, items: dict[str, tuple[str, str]]) -> str:
    lines = [quoted(f"- {key} [{state}] {text}") for key, (state, text) in items.items() if text]
    return "\n".join([heading, *lines]) if lines else ""
