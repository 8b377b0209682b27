"""How large a prompt is under its edits, in ctxweb's own count. It needs no text and no JSON."""

from dataclasses import dataclass, replace

from ctxweb.core import cut
from ctxweb.core.cut import Fold
from ctxweb.core.edits import InForce
from ctxweb.core.history import MESSAGE_OVERHEAD, History

REMINDER_TOKENS = 16


@dataclass(frozen=True)
class Size:
    system: int = 0
    tools: int = 0
    checkpoint: int = 0
    results: int = 0
    rest: int = 0
    thinking: int = 0  # a part of `rest`, which a provider may leave out of its own figure

    @property
    def fixed(self) -> int:
        """What no fold can take away."""
        return self.system + self.tools

    @property
    def total(self) -> int:
        return self.fixed + self.checkpoint + self.results + self.rest

    def plus(self, **parts: int) -> "Size":
        return replace(self, **{name: getattr(self, name) + more for name, more in parts.items()})


def measure(history: History, in_force: InForce, preamble: Size, thinking_from: int = 0) -> Size:
    """`preamble` has the system prompt and tools. Thinking before `thinking_from` is dropped."""
    checkpoint = in_force.checkpoint
    fold = Fold.of(checkpoint, history)
    before, after = history.tallies[fold.cut], history.tallies[-1]
    results = after.result_tokens - before.result_tokens
    thinking = after.thinking_tokens - history.tallies[max(thinking_from, fold.cut)].thinking_tokens
    dropped = after.thinking_tokens - before.thinking_tokens - thinking
    carried = cut.carried(history, fold.cut) + cut.kept_media(history, checkpoint)
    rest = after.tokens - before.tokens - results - dropped
    rest += sum(history.entries[at].parts[index].tokens for at, index in carried)
    return preamble.plus(
        system=in_force.handover.tokens,
        checkpoint=checkpoint.tokens + MESSAGE_OVERHEAD if checkpoint.text else 0,
        results=results - fold.pruned_tokens(history),
        rest=rest + REMINDER_TOKENS * len(in_force.reminders),
        thinking=thinking,
    )
