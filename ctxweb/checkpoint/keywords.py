"""Finds the exact names in a text: those that a model cannot guess back once they are gone."""

import re
from enum import Enum, auto
from functools import lru_cache
from threading import Lock

from cachetools import LRUCache, cached

from ctxweb.core.history import digest_of

UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"  # Thai, Japanese, Chinese, Korean
CANDIDATE = re.compile(r"https?://[^\s\"'`<>()\[\]{}\\,]+|\b[A-Z]:\\[\w.\\-]+|[\w~./@-]{2,}")
NO_PART_OF_A_NAME = re.compile(
    r"\\(?:u[0-9a-f]{4}|x[0-9a-f]{2}|[nt](?![a-z]+[\\_.]))"  # an escape, but not in C:\temp\a
    r"|</"  # of a closing tag
    r"|(?<![\w~./-])/(?:(?:usr/)?(?:local/)?s?bin|dev)/[\w.-]+"  # every system has these
    r"|\b(?:self|this|cls)\.(?=[a-z]+\b(?!\.))"  # before a plain word
    r"|\[\^?[\w./-]{0,9}(?:a-[fz]|A-[FZ]|0-9)[\w./-]{0,20}\]"  # a pattern's class of characters
    r"|-(?:(?<=\.[a-z]-)|(?<=\.[a-z]{2}-)|(?<=\.[a-z]{3}-)|(?<=\.[a-z]{4}-))\d+-"  # grep's a.py-12-
)
SED = re.compile(r"sed\b(?<!\wsed)|perl\b")
SUBSTITUTION = re.compile(
    r"(?<![^\s'\";])[\d,]{0,12}s/[^/\n]{1,200}/[^/\n]{0,200}/[gipI\d]{0,3}(?![^\s'\";])"
)
SCRIPT_CHANGE = re.compile(f"(?<=[{UNSPACED}])(?=[A-Za-z0-9])|(?<=[A-Za-z0-9])(?=[{UNSPACED}])")
LONGEST = 160  # characters; longer is data, not a name
REMEMBERED = 8 * 2**20  # characters of names
MOST_READ = 400_000  # characters of one text, half from each end


class Shape(Enum):
    URL = auto()
    VERSION = auto()
    HASH = auto()
    ERROR = auto()
    PATH = auto()
    NAME = auto()
    WORD = auto()  # in a script that has no camelCase to tell a name by


EXTENSIONS = (
    "c|cc|cfg|conf|cpp|cs|css|csv|dart|env|ex|exs|go|gradle|h|hpp|html|ini|ipynb|java|js|json|jsonc"
    "|jsonl|jsx|kt|lock|log|lua|md|mdx|mjs|mod|php|png|proto|py|rb|rs|rst|scala|scss|sh|sql|sum"
    "|svelte|svg|swift|tf|toml|ts|tsx|txt|vue|xml|yaml|yml|zig"
)
NOISE = r"[\d_./:TZ-]+|\d+(?:\.\d+)?[a-zA-Z]{1,2}|e\.g|i\.e|[-d][rwx@-]{8,}|[A-Za-z0-9]{48,}"
SHAPES = [
    (shape, re.compile(pattern))
    for shape, pattern in (
        (Shape.URL, r"https?://.+"),
        (Shape.VERSION, r"(?:[\w@/-]+[@-])?(?:v\d+\.\d+|\d+\.\d+\.\d+)[\w.-]*"),
        (Shape.NAME, r"\d{1,3}(?:_\d{3})+|(?=.*\d)(?=.*[a-f])[0-9a-f]{6}"),  # 200_000, a colour
        (None, NOISE),
        (Shape.HASH, r"(?=.*\d)(?:[0-9a-f]{7,64}|[0-9a-f]{8}(?:-[0-9a-f]{4,12}){4})"),
        (None, r"(?=.*\d)[0-9a-f]{1,6}"),
        (Shape.ERROR, r"(?:\w+\.)*(?:[A-Z]\w+(?:Error|Exception|Warning)|Err[A-Z]\w+|ERR_\w+)"),
        (Shape.ERROR, r"E(?:NO|CONN|ACC|ADDR|PERM|EXIST|PIPE|TIME)[A-Z]*|(?:E|TS|CS)\d{3,5}"),
        (Shape.PATH, rf".*\w.*[/\\].*\w.*|/\w.{{3,}}|.*\w\.(?:{EXTENSIONS})"),
        (Shape.NAME, r"(?=.{4})(?:--\w.+|.*(?:\w_|_\w|\w\.[^\W\d]|[a-z][A-Z]|[a-z]\d|\d[a-z]).*)"),
        (Shape.NAME, r"[A-Z]{2,}[a-z]{2,}\w*|\w+(?:-\w+){2,}"),
        (Shape.WORD, rf"[{UNSPACED}]{{2,12}}|[^\x00-\u024f{UNSPACED}]{{5,30}}"),
    )
]


@lru_cache(maxsize=20_000)
def shape_of(term: str) -> Shape | None:
    return next((shape for shape, pattern in SHAPES if pattern.fullmatch(term)), None)


def terms_in(text: str) -> list[str]:
    """Each once, in order of appearance."""
    return remembered_terms(text).split()


# Each fold reads the texts of the one before again. The key holds none of them in memory.
@cached(LRUCache(REMEMBERED, lambda terms: len(terms) + 200), key=digest_of, lock=Lock())
def remembered_terms(text: str) -> str:
    if len(text) > MOST_READ:
        text = f"{text[: MOST_READ // 2]} {text[-MOST_READ // 2 :]}"
    # No name spans a space, and most words are plain or come again.
    words = dict.fromkeys((SUBSTITUTION.sub(" ", text) if SED.search(text) else text).split())
    text = " ".join([word for word in words if not (word.isascii() and is_plain_word(word))])
    found: dict[str, None] = {}
    for candidate in dict.fromkeys(CANDIDATE.findall(NO_PART_OF_A_NAME.sub(" ", text))):
        if len(candidate) > LONGEST or (candidate.isascii() and is_plain_word(candidate)):
            continue
        # Chinese or Japanese prose runs straight into the paths and names that it mentions.
        for piece in [candidate] if candidate.isascii() else SCRIPT_CHANGE.split(candidate):
            term = piece.rstrip("./-:;").removeprefix("...")
            if term.startswith(("a/", "b/", "./", "//")):  # a diff's sides, a comment
                term = term[2:]
            if term[:1] in "-." and not term.startswith("--") and "/" not in term:
                term = term[1:]
            if shape_of(term):
                found[term] = None
    return " ".join(found)


def is_plain_word(word: str) -> bool:
    return word.isdigit() or (word.isalpha() and (word.islower() or word.istitle()))
