"""Every string that a page can show is marked, and has its Chinese. `make messages` helps."""

import ast
import gettext
import re
from html.parser import HTMLParser
from io import BytesIO
from typing import get_args

import pytest
from django.template.base import Lexer, TokenType
from django.utils import translation

from ctxweb.checkpoint import compose
from ctxweb.core import config
from ctxweb.core.gate import OWN_GROUPS, Channel
from ctxweb.core.window import Source
from ctxweb.takeover import status
from ctxweb.web.language import translated
from ctxweb.web.sessions.conversation import FATES
from tools import messages

TEMPLATES = sorted((messages.ROOT / "templates").rglob("*.html"))
NAMES = {"ctxweb", "API", "MCP", "OpenAI", "Anthropic", "CSV", "JSON"}
# Where a template hands words to a filter or to another template.
HANDED_ON = re.compile(
    r"""(?:\b(?:label|hint|of|placeholder)=|\|(?:default|yesno|pluralize):)["']([^"']*)"""
)
EXAMPLES = {"example", "https://api.example.com", "AGENT"}


def words_in(text):
    return set(re.findall(r"[A-Za-z]{2,}", text)) - NAMES


class Unmarked(HTMLParser):
    """The words of a page, outside code and what is marked `translate="no"`."""

    def __init__(self):
        super().__init__()
        self.found, self.skipping = [], []

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        verbatim = tag in ("code", "pre", "script") or given.get("translate") == "no"
        if tag != "input" and (verbatim or tag in self.skipping):
            self.skipping.append(tag)
        for name in ("title", "aria-label", "placeholder", "alt"):
            self.handle_data(given.get(name) or "")

    def handle_endtag(self, tag):
        if self.skipping[-1:] == [tag]:
            self.skipping.pop()

    def handle_data(self, data):
        if words_in(data) and not self.skipping:
            self.found.append(data.strip())


def unmarked_in(template):
    marked = r"\{% blocktranslate.*?\{% endblocktranslate %\}"
    attributes_only = r"\{% block draft %\}.*?\{% endblock %\}"
    tokens = Lexer(re.sub(f"{marked}|{attributes_only}", " ", template, flags=re.S)).tokenize()
    page = Unmarked()
    page.feed(" ".join(token.contents for token in tokens if token.token_type is TokenType.TEXT))
    page.close()
    tags = (token.contents for token in tokens if token.token_type is not TokenType.TEXT)
    handed_on = [text for tag in tags for text in HANDED_ON.findall(tag) if text not in EXAMPLES]
    return page.found + list(filter(words_in, handed_on))


def test_unmarked_words_are_found():
    template = """<p title="Tip">{% translate "Fine" %} Bare <code>ls</code>{{ a|default:"No" }}"""
    assert unmarked_in(template) == ["Tip", "Bare", "No"]


def test_no_template_has_words_outside_the_catalog():
    pages = (path for path in TEMPLATES if path.name != "attributes.html")
    found = {path.name: unmarked_in(path.read_text("utf-8")) for path in pages}
    assert {name: words for name, words in found.items() if words} == {}


@pytest.mark.parametrize("path", sorted(messages.ROOT.glob("static/*.js")), ids=lambda p: p.name)
def test_no_script_has_a_sentence_outside_the_catalog(path):
    code = re.sub(r"(?m)(^|\s)// .*", "", path.read_text("utf-8"))
    sentences = re.findall(r"""["`]([A-Z%][^"`\n]*? [a-z][^"`\n]*|[A-Z][a-z]+[.…?])["`]""", code)
    marked = [each for each, _ in messages.marked_in(path)]
    forms = {form for each in marked for form in ([each] if isinstance(each, str) else each)}
    assert set(sentences) - forms == set()


@pytest.fixture(scope="module", params=messages.SOURCES)
def domain(request):
    return request.param


@pytest.fixture(scope="module")
def catalog(domain):
    return messages.up_to_date(domain)


def test_every_string_has_a_translation(catalog):
    assert messages.untranslated(catalog) == [], "run `make messages`, and fill these in"


def test_a_translation_has_the_values_and_the_markup_of_its_string(catalog):
    def slots(text):
        first = text if isinstance(text, str) else text[0]
        return sorted(re.findall(r"%\(\w+\)s|\{[^}]*\}|<[^>]+>", first))

    written = (message for message in catalog if message.id and message.string)
    assert [each.id for each in written if slots(each.id) != slots(each.string)] == []


def test_the_compiled_catalog_is_current(domain):
    def entries(compiled):
        return gettext.GNUTranslations(BytesIO(compiled))._catalog | {"": ""}

    shipped = (messages.FOLDER / f"{domain}.mo").read_bytes()
    assert entries(shipped) == entries(messages.compiled(messages.stored(domain)))


SHOWN_TO_THE_USER = {"add", "Tell", "Refused", "NoSummary", "drop", "_fail", "Probe", "Answer"}


def bare_sentences_in(source):
    """Those that are handed to a notice, an error or a refusal without being a phrase."""
    tree = ast.parse(source)
    named = {ast.unparse(n.targets[0]): n.value for n in tree.body if isinstance(n, ast.Assign)}
    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        if ast.unparse(call.func).rpartition(".")[2] in SHOWN_TO_THE_USER:
            given = [*call.args, *(keyword.value for keyword in call.keywords)]
            for value in (named.get(ast.unparse(each), each) for each in given):
                is_text = isinstance(value, ast.Constant | ast.JoinedStr)
                if is_text and re.search(r"[a-z]{2} [a-z]{2}", ast.unparse(value)):
                    yield ast.unparse(value)


def test_notices_and_errors_are_phrases():
    sample = "A = 'it broke'\nTell(A), notices.add(f'{n} are lost'), Tell(phrase('it is fine'))"
    assert len(list(bare_sentences_in(sample))) == 2
    packages = ("policy", "store", "worker", "proxy", "web")
    paths = (path for name in packages for path in messages.ROOT.glob(f"ctxweb/{name}/**/*.py"))
    paths = (path for path in paths if path.stem not in ("backup", "restore"))  # for commands
    assert [each for path in paths for each in bare_sentences_in(path.read_bytes())] == []


def test_every_value_that_a_page_shows_as_a_word_has_its_chinese():
    values = [
        *(*Channel, *OWN_GROUPS.values(), *Source, *compose.LAYOUT, *config.PRESETS, *FATES),
        *(*get_args(config.LawName), *get_args(status.State)),
    ]
    with translation.override("zh-hans"):
        assert [value for value in values if translated(value) == value] == []
