"""Sentences for people, made where their language is not known yet.

They are English for logs, commands and the API. A page translates them: see `web.language`.
"""


class Phrase(str):
    """An English sentence that still knows what it was made from."""

    code: str  # its id in the catalog of translations: the sentence, with {names} for its values
    values: dict[str, str | float]


def phrase(code: str, /, **values: object) -> str:
    """`code` must be a literal, which `make messages` collects. A value may be a phrase too."""
    if not values:
        return code
    plain = {k: v if isinstance(v, str | int | float) else str(v) for k, v in values.items()}
    made = Phrase(code.format_map(plain))
    made.code, made.values = code, plain
    return made


def joined(things: list[str]) -> str:
    """A list in a sentence."""
    if len(things) < 2:
        return "".join(things)
    half = len(things) // 2  # so that a long list nests only a few levels deep
    return phrase("{some}, {more}", some=joined(things[:half]), more=joined(things[half:]))
