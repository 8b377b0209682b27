"""How full a window is: the provider's last figure, plus ctxweb's own count of what came since."""

from dataclasses import dataclass

PRIOR = 1_000  # tokens at a ratio of 1, so that a tiny prompt's template does not set the scale
LOWEST_RATIO, HIGHEST_RATIO = 0.5, 3.0
HIGHEST_FOR_TEXT = 1.6  # of the ratios that a tokenizer alone explains
MOST_GUESSED = 0.1
FULL = 0.99  # of the room; beyond it a request is not worth sending
DOUBT = 1.1  # what has not been measured yet may be this much larger
TRUNCATED = 0.6  # of the own count: no tokenizer is that much better than o200k
TRUNCATION_SHOWS_FROM = 2_000  # tokens
STALLED = 0.3  # of the growth
STALL_SHOWS_FROM = 200  # tokens of growth


@dataclass(frozen=True)
class Meter:
    reported: int = 0  # 0 until a provider has given a believable figure
    counted: int = 0  # the own count of that same prompt
    scale: float = 0  # stands in for their ratio, where the two did not count the same things

    def after(self, reported: int, counted: int, guessed: int) -> "Meter":
        """`guessed` is the part of the count that is a guess, as a document's is.

        Such a prompt still says how full the window is, but may say nothing of how text counts.
        """
        measured = Meter(reported, counted)
        is_telling = guessed <= counted * MOST_GUESSED and measured.ratio <= HIGHEST_FOR_TEXT
        if is_telling or not guessed:
            return measured
        return Meter(reported, counted, min(self.ratio, HIGHEST_FOR_TEXT))

    def stalls(self, reported: int, certain: int) -> bool:
        """The prompt has grown and the provider's figure has not, which no tokenizer explains."""
        growth = (certain - self.counted) * self.ratio
        lags = growth > STALL_SHOWS_FROM and reported - self.reported < growth * STALLED
        return lags and reported > 1

    @property
    def ratio(self) -> float:
        if self.scale:
            return self.scale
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
