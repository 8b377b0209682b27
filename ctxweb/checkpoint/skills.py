"""The skills that the agent has loaded."""

from ctxweb.agents.effects import Edited, Loaded, Removed, Replaced, Wrote
from ctxweb.agents.toolkit import skill_in_file
from ctxweb.checkpoint.frame import fenced, in_one_line
from ctxweb.checkpoint.sources import Sources
from ctxweb.core import prune, tokens
from ctxweb.core.cut import Fold

HEADING_TOKENS = 12
LONGEST_NAME = 200


def skills(sources: Sources, fold: Fold, budget: int) -> str:
    """Newest first. Those that find no room, or have been edited, are named."""
    latest: dict[str, str | None] = {}
    changed: set[str] = set()
    for done in sources.effects:
        if isinstance(done.effect, Loaded):
            latest.pop(done.effect.skill, None)
            size = len(done.effect.body)
            in_tail = done.position >= fold.cut and not fold.prunes(
                done.position, done.call_id, size
            )
            latest[done.effect.skill] = None if in_tail else done.effect.body
            changed.discard(done.effect.skill)
        elif isinstance(done.effect, Wrote | Edited | Replaced | Removed):
            changed.add(skill_in_file(done.effect.path))
    blocks, left_out = [], []
    for name, body in reversed(latest.items()):
        is_stale, name = name in changed, in_one_line(name, LONGEST_NAME)
        if body and is_stale:
            left_out.append(f"{name} (changed since)")
        elif body and (size := tokens.count(body) + HEADING_TOKENS) <= budget:
            blocks.append(f"### {name}\n{fenced(body)}")
            budget -= size
        elif body:
            left_out.append(f"{name} (handle {prune.handle_of(body)})")
    if left_out:
        blocks.append(
            f"Loaded earlier, and no longer shown: {', '.join(left_out)}. "
            "Load one again before you rely on it, or give its handle to recall."
        )
    return "\n\n".join(blocks)
