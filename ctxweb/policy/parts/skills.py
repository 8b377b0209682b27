"""The skills that the agent has loaded."""

from ctxweb.core import prune, tokens
from ctxweb.core.cut import Fold
from ctxweb.core.deeds import Loaded
from ctxweb.policy.material import Material
from ctxweb.policy.parts import fenced

HEADING_TOKENS = 12


def skills(material: Material, fold: Fold, budget: int) -> str:
    """Newest first. Those that find no room are named."""
    latest: dict[str, str | None] = {}
    for done in material.deeds:
        if isinstance(done.deed, Loaded):
            latest.pop(done.deed.skill, None)
            size = len(done.deed.body)
            in_tail = done.position >= fold.cut and not fold.prunes(
                done.position, done.call_id, size
            )
            latest[done.deed.skill] = None if in_tail else done.deed.body
    blocks, left_out = [], []
    for name, body in reversed(latest.items()):
        if body and (size := tokens.count(body) + HEADING_TOKENS) <= budget:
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
