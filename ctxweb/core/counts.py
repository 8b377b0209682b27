"""Token counts as people read them."""


def rounded(numerator: int, denominator: int) -> int:
    """Halves round up."""
    return (2 * numerator + denominator) // (2 * denominator)


def short(count: int) -> str:
    """999, 25k, 1M, 1.5M."""
    if count < 1_000:
        return str(count)
    if (thousands := rounded(count, 1_000)) < 1_000:
        return f"{thousands}k"
    millions, tenths = divmod(rounded(count, 100_000), 10)
    return f"{millions}.{tenths}M" if tenths else f"{millions}M"
