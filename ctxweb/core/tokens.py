"""Token counts by tiktoken's o200k_base. For other vendors' models the meter scales them."""

import base64
import gzip
import io
import math
import threading
from functools import cache, lru_cache
from importlib.resources import files

import imagesize
import tiktoken

UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
LEAD, CONTRACTION = r"[^\r\n\p{L}\p{N}]?", r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
PATTERN = (
    rf"{LEAD}{UPPER}*{LOWER}+{CONTRACTION}|{LEAD}{UPPER}+{LOWER}*{CONTRACTION}"
    r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
VOCABULARY = files("ctxweb.core") / "vocabulary" / "o200k_base.tiktoken.gz"
SLICE = 16_384  # characters: tiktoken panics on a megabyte of spaces
MOST_SLICES = 128
SHORT = 120  # characters

PATCH = 28  # pixels a side for one token
LARGEST_IMAGE = 4_784  # tokens: providers scale larger ones down
UNSEEN_MEDIA = 1_500  # tokens, for a linked image or a document

_loading = threading.Lock()


@cache
def _load() -> tiktoken.Encoding:
    with VOCABULARY.open("rb") as packed, gzip.open(packed) as lines:
        ranks = {base64.b64decode(token): int(rank) for token, rank in map(bytes.split, lines)}
    loaded = tiktoken.Encoding(
        "o200k_base", pat_str=PATTERN, mergeable_ranks=ranks, special_tokens={}
    )
    ranks.clear()  # 20 MB; the encoder has its own copy
    return loaded


def encoding() -> tiktoken.Encoding:
    with _loading:
        return _load()


@lru_cache(maxsize=30_000)
def _count_short(text: str) -> int:
    """Each checkpoint weighs most of the names and lines that the one before it did."""
    return len(encoding().encode_ordinary(text))


def count(text: str) -> int:
    """Exact up to two million characters; beyond them, scaled from evenly spread slices."""
    if len(text) <= SHORT:
        return _count_short(text)
    encode = encoding().encode_ordinary
    if len(text) <= SLICE:
        return len(encode(text))
    stride = max(SLICE, len(text) // MOST_SLICES)
    slices = [text[start : start + SLICE] for start in range(0, len(text), stride)]
    return sum(len(encode(each)) for each in slices) * len(text) // sum(map(len, slices))


def within(text: str, limit: int) -> str:
    """The text, without as much of its middle as it takes to be at most `limit` tokens."""
    while text and (size := count(text)) > limit:
        half = int(len(text) * 0.45 * limit / size) - 4
        text = f"{text[:half]}\n[…]\n{text[-half:]}" if half > 0 else ""
    return text


def count_image(data: object) -> int:
    """By its size in pixels. `data` is base64, bare or in a data: URL."""
    if not isinstance(data, str):
        return UNSEEN_MEDIA
    try:
        width, height = imagesize.get(io.BytesIO(base64.b64decode(data.rpartition(",")[2])))
    except ValueError:
        return UNSEEN_MEDIA
    if width <= 0 or height <= 0:
        return UNSEEN_MEDIA
    return min(math.ceil(width / PATCH) * math.ceil(height / PATCH), LARGEST_IMAGE)
