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
    plain = {name: as_value(value) for name, value in values.items()}
    made = Phrase(code.format_map(plain))
    made.code, made.values = code, plain
    return made


def as_value(value: object) -> str | float:
    if isinstance(value, Exception) and value.args == (str(value),):
        value = value.args[0]  # which may be a phrase
    return value if isinstance(value, str | int | float) else str(value)


def joined(things: list[str]) -> str:
    """A list in a sentence."""
    if len(things) < 2:
        return things[0] if things else ""
    half = len(things) // 2  # so that a long list nests only a few levels deep
    return phrase("{some}, {more}", some=joined(things[:half]), more=joined(things[half:]))


def one_after_another(clauses: list[str]) -> str:
    if len(clauses) < 2:
        return clauses[0] if clauses else ""
    return phrase("{first}; {rest}", first=clauses[0], rest=one_after_another(clauses[1:]))
