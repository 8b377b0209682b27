"""What a value looks like by itself: random, a placeholder or a piece of code."""

import re

PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|密[码钥]")
RUN = re.compile(r"[A-Za-z0-9]{8,}")
# A value that is made of these words alone stands in for a secret.
STAND_INS = set(
    """a an the my some new old api key access auth client user admin root db database pass passwd
    password pwd secret token value string str text bytes bool boolean none null nil undefined true
    false yes no on off empty unset not set required optional hidden masked removed test testing dev
    local default foo bar baz postgres mysql redis guest valid invalid wrong include omit inherit
    same origin sk ant example sample dummy fake mock todo""".split()  # noqa: SIM905
)
PLACEHOLDER = re.compile(
    r"^(?:<.*>$|[<{\[(]\D*$)"  # in brackets
    r"|^(?:[$%@#][{(\[]|\$[A-Za-z_]+$|\$[A-Z_][A-Z_0-9]*\b|%\w+%$|%[sv])"  # a variable
    r"|\$\{|\{\w*\}|\{\{"  # a template
    r"|^(?:~?\.{0,2}/[a-z.]*/|(?:env|op|vault|file):)|://"  # where to find it
    r"|\.\.\.|…|\*\*\*|•|(?i:xxxx)"  # blanked
    r"|(?i:(?<![a-z])(?:your|placeholder|redacted|change.?(?:me|it|this)|replace|insert|here$))"
)
CALL = re.compile(r"[&*!@:$]?[A-Za-z_][\w.:?>-]*[(\[<{].*")
ATTRIBUTE = re.compile(r"[&*!]?[A-Za-z_]\w*(?:\??\.\w+)+!?")
NAMED_FOR_A_SECRET = re.compile(r"(?i)(?:key|token|secret|credentials|password|phrase)\d?$|auth\d")


def words_in(text: str) -> list[str]:
    return [piece.lower() for piece in PIECE.findall(text)]


def is_random(value: str) -> bool:
    """Words and names come in long pieces of one case, or of digits."""
    return any(3 * len(PIECE.findall(run)) > len(run) for run in RUN.findall(value))


def is_mixed(value: str) -> bool:
    return any(map(str.isdigit, value)) and any(map(str.isalpha, value))


def is_placeholder(value: str) -> bool:
    is_dull = len(set(value)) < 4 or STAND_INS.issuperset(words_in(value))
    return is_dull or bool(PLACEHOLDER.search(value))


def is_expression(value: str) -> bool:
    """Of a value without quotes: a call, an attribute, or a name such as `oauth2_token`."""
    if ATTRIBUTE.fullmatch(value):
        return len(value) < 32 or not is_random(value)  # some keys hold dots
    return bool(
        CALL.fullmatch(value) or (value.isidentifier() and NAMED_FOR_A_SECRET.search(value))
    )
