"""A document counts by its pages."""

import base64

import pytest

from ctxweb.protocols import PROTOCOLS
from tests.support.documents import pdf

DATA_URL = f"data:application/pdf;base64,{pdf(30)}"
BLOCKS = {
    "messages": {"type": "document", "source": {"type": "base64", "data": pdf(30)}},
    "chat": {"type": "file", "file": {"filename": "a.pdf", "file_data": DATA_URL}},
    "responses": {"type": "input_file", "filename": "a.pdf", "file_data": DATA_URL},
}


def size_of(protocol, block):
    [part] = PROTOCOLS[protocol].read({"role": "user", "content": [block]}).parts
    return part.tokens


@pytest.mark.parametrize("protocol", BLOCKS)
def test_a_pdf_counts_by_its_pages(protocol):
    assert size_of(protocol, BLOCKS[protocol]) == 45_000


@pytest.mark.parametrize("data", [None, "", "not base64 €", base64.b64encode(b"%PDF-1.7").decode()])
def test_one_that_cannot_be_read_counts_as_a_page(data):
    assert size_of("messages", {"type": "document", "source": {"data": data}}) == 1_500
