"""Markdown from a model or a conversation: structure, and nothing that loads, runs or links."""

from collections.abc import Sequence
from functools import lru_cache

from django.utils.safestring import SafeString
from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token

# Escapes and entities stay off too: they would eat characters of paths and code.
RULES = ["backticks", "blockquote", "emphasis", "fence", "heading", "list", "newline", "table"]
parser = MarkdownIt("zero", {"breaks": True}).enable(RULES)


def emphasis(_: RendererHTML, tokens: Sequence[Token], at: int, *__: object) -> str:
    """Only ** is bold: `__init__.py` and `src/*.py, docs/*.md` must read as they were written."""
    if tokens[at].markup != "**":
        return tokens[at].markup
    return "<strong>" if tokens[at].nesting > 0 else "</strong>"


for rule in ("em_open", "em_close", "strong_open", "strong_close"):
    parser.add_render_rule(rule, emphasis)


@lru_cache(maxsize=16)  # an open page asks again every 5 s
def render(text: str) -> SafeString:
    tokens = parser.parse(text)
    for token in tokens:
        token.attrs.pop("style", None)  # a column's alignment, which the content policy refuses
        if token.type.startswith("heading"):
            token.tag = "h3" if token.tag in ("h1", "h2") else "h4"
    return SafeString(parser.renderer.render(tokens, parser.options, {}))
