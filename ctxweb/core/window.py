"""A model's context window, and how much of it a prompt may fill."""

from dataclasses import dataclass, replace
from enum import StrEnum

LARGE_STEP = 16_000  # tokens


class Source(StrEnum):
    """Where a figure came from, most trusted first."""

    SETTINGS = "settings"
    OVERFLOW = "overflow error"
    MODEL_LIST = "model list"
    CATALOG = "catalog"
    SERVED = "served model"  # the catalog again, for the model that a deployment's replies name
    AGENT = "agent's own limit"  # no source of its own: it only lowers the others


@dataclass(frozen=True)
class Window:
    size: int
    source: Source
    counts_output: bool = False  # the provider sets the request's output cap aside
    ceiling: int = 0  # the size at which the agent would compact by itself; 0: it never does
    ceiling_alone: int = 0  # the same without what `run` or `connect` has set; 0: no other

    def within(self, agent_window: int, ceiling: int) -> "Window":
        """As far as an agent uses it. 0 is no limit."""
        if 0 < agent_window < self.size:
            return Window(agent_window, Source.AGENT, self.counts_output, ceiling)
        return replace(self, ceiling=ceiling)

    def room(self, output_cap: int) -> int:
        """The tokens left for the prompt. Tier ratios are shares of this."""
        reserved = output_cap if self.counts_output and output_cap < self.size else 0
        return min(self.size - reserved, self.below_ceiling or self.size)

    @property
    def below_ceiling(self) -> int:
        """An agent adds the next step to the last prompt's size before it decides to compact."""
        return self.ceiling - min(self.ceiling // 16, LARGE_STEP)
