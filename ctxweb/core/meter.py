"""How full a window is: the provider's last figure, plus ctxweb's own count of what came since."""

from dataclasses import dataclass

PRIOR = 1_000  # tokens at a ratio of 1, so that a tiny prompt's template does not set the scale
LOWEST_RATIO, HIGHEST_RATIO = 0.5, 3.0
FULL = 0.99  # of the room; beyond it a request is not worth sending
DOUBT = 1.1  # what has not been measured yet may be this much larger
TRUNCATED = 0.6  # of the own count: no tokenizer is that much better than o200k
TRUNCATION_SHOWS_FROM = 2_000  # tokens


@dataclass(frozen=True)
class Meter:
    reported: int = 0  # 0 until a provider has given a believable figure
    counted: int = 0  # the own count of that same prompt

    @property
    def ratio(self) -> float:
        ratio = (self.reported + PRIOR) / (self.counted + PRIOR)
        return min(max(ratio, LOWEST_RATIO), HIGHEST_RATIO)

    def occupancy(self, count: int) -> int:
        if count < self.counted:
            return round(count * self.ratio)
        return self.reported + round((count - self.counted) * self.ratio)

    def fits(self, count: int, room: int) -> bool:
        unmeasured = max(count - self.counted, 0) * self.ratio if self.reported else 0
        return self.occupancy(count) + unmeasured * (DOUBT - 1) <= room * FULL


def looks_truncated(reported: int, certain: int) -> bool:
    """`certain` is the own count without reasoning, which providers may leave out."""
    return reported > 1 and certain > TRUNCATION_SHOWS_FROM and reported < certain * TRUNCATED


def believable(reported: int, certain: int, window: int | None) -> bool:
    too_large = reported > 4 * max(window or 10_000_000, certain)
    return reported > 1 and not too_large and not looks_truncated(reported, certain)
