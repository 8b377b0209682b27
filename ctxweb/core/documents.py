"""A guess at what an attached document takes of a window."""

import base64
import io

from ctxweb.core.tokens import UNSEEN_MEDIA

# The low end of what Anthropic states. A guess that is too high would fold a request that fits.
TOKENS_A_PAGE = 1_500
MOST_PAGES = 1_000  # no provider takes more


def tokens_in(data: object, per_page: int = TOKENS_A_PAGE) -> int:
    """By a PDF's pages. `data` is base64, bare or in a data: URL."""
    if not isinstance(data, str):
        return UNSEEN_MEDIA
    from pypdf import PdfReader  # slow to import, so only when needed

    try:
        catalog = PdfReader(io.BytesIO(base64.b64decode(data.rpartition(",")[2]))).root_object
        pages = int(catalog["/Pages"]["/Count"])  # type: ignore[index]
    except Exception:  # a damaged file raises almost anything, and is the provider's to judge
        return UNSEEN_MEDIA
    return min(max(pages, 1), MOST_PAGES) * per_page
