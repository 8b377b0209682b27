"""A model's context window, and how much of it a prompt may fill."""

from dataclasses import dataclass
from enum import StrEnum


class Source(StrEnum):
    """Where a figure came from, most trusted first."""

    SETTINGS = "settings"
    OVERFLOW = "overflow error"
    MODEL_LIST = "model list"
    CATALOG = "catalog"


@dataclass(frozen=True)
class Window:
    size: int
    source: Source
    counts_output: bool = False  # the provider sets the request's output cap aside

    def room(self, output_cap: int) -> int:
        """The tokens left for the prompt. Tier ratios are shares of this."""
        reserved = output_cap if self.counts_output and output_cap < self.size else 0
        return self.size - reserved
