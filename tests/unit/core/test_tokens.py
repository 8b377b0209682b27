import gzip
import hashlib
import inspect
import struct
from base64 import b64encode

import pytest
from tiktoken_ext import openai_public

from ctxweb.core import tokens


def test_the_shipped_vocabulary_and_pattern_are_tiktokens_own(monkeypatch):
    digest = hashlib.sha256(gzip.decompress(tokens.VOCABULARY.read_bytes())).hexdigest()
    assert digest in inspect.getsource(openai_public.o200k_base)

    monkeypatch.setattr(openai_public, "load_tiktoken_bpe", lambda *_, **__: {})
    assert openai_public.o200k_base()["pat_str"] == tokens.PATTERN


@pytest.mark.parametrize("limit", [0, 5, 100])
def test_a_text_is_brought_within_a_limit_by_its_middle(limit):
    text = "start " + "middle " * 500 + "end"
    shortened = tokens.within(text, limit)
    assert tokens.count(shortened) <= limit
    assert limit < 100 or (shortened.startswith("start") and shortened.endswith("end"))


def test_an_image_counts_by_its_pixels():
    header = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", 280, 56) + bytes(50_000)
    assert tokens.count_image(f"data:image/png;base64,{b64encode(header).decode()}") == 20


def test_a_huge_text_is_counted_by_a_sample():
    prose, digits = "plain words here " * 1_000, "0 1 2 3 4 5 6 7 8 9 " * 1_000
    exact = 250 * tokens.count(prose) + 100 * tokens.count(digits)
    assert tokens.count(prose * 250 + digits * 100) == pytest.approx(exact, rel=0.02)
