import re

import pytest

from ctxweb.core import config, config_file

SAMPLE = """\
# Compact early.
rich-indexing:
  tiers:
    - {ratio: 0.25, retainRatio: 0.1, law: gentle}  # the only one
  models:
    - provider: local
      model: modèle
providers:
  local:
    baseUrl: http://127.0.0.1:1
"""


def settings_of(data):
    data = data.encode() if isinstance(data, str) else data
    return config_file.read(data).laid_over(config.Settings())


@pytest.mark.parametrize(
    "saved",
    [
        SAMPLE.replace("\n", "\r\n"),
        SAMPLE.encode("utf-8-sig"),
        SAMPLE.encode("utf-16"),
        SAMPLE.replace(" ", "\xa0"),
        f"---\n{SAMPLE}...\n",
        SAMPLE.replace("gentle", "Gentle").replace("0.25", "25%"),
        SAMPLE.replace("0.25", "25％").replace("0.1,", "０．１,"),
        f"{SAMPLE}    models:\n      # none yet\nsessions:\n",
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(saved):
    assert settings_of(saved) == settings_of(SAMPLE)
    assert settings_of(saved).rich_indexing.models[0].model == "modèle"


@pytest.mark.parametrize("model", ["3.10", "007", "no", "2026-01-01", "1:30"])
def test_a_model_name_that_looks_like_another_type_stays_as_written(model):
    settings = settings_of(SAMPLE.replace("modèle", model))
    assert settings.rich_indexing.models[0].model == model


@pytest.mark.parametrize("model", ["模型 #1: *", "null", "~", "<<", "3.10"])
def test_an_export_reads_back_the_same(model):
    local = {"baseUrl": "http://127.0.0.1:1", "models": {model: {"contextWindow": 9}}}
    route = {"provider": "local", "model": model}
    providers = {"local": local, "openai": {"apiKeyEnv": None}}
    settings = config.validate({"rich-indexing": {"models": [route]}, "providers": providers})
    assert settings_of(config_file.write(settings)) == settings


def test_anchors_and_merges_work():
    providers = settings_of("""\
providers:
  first: &shared {baseUrl: "http://127.0.0.1:1", private: true}
  second: {<<: *shared, baseUrl: "http://127.0.0.1:2"}
""").providers
    assert providers["second"].private
    assert providers["second"].base_url == "http://127.0.0.1:2"


def test_a_harness_file_has_its_two_parts_read_and_the_rest_named():
    imported = config_file.read(b"""\
llm-deepseek:
  baseURL: !!js process.env.SOMEWHERE
rich-indexing: {maxTokens: 4096}
session-title: {enabled: true}
context-window-reminder: {everySteps: 5}
""")
    assert imported.skipped == ["llm-deepseek", "session-title"]
    settings = config.validate(imported.parts)
    assert (settings.rich_indexing.max_tokens, settings.reminder.every_steps) == (4096, 5)


ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12)
)
REFUSED = {
    "rich-indexng: is not a setting; did you mean rich-indexing": "rich-indexng: {}",
    "provider: is not a setting; did you mean providers": "rich-indexing: {}\nprovider: {}",
    "Rich_Indexing: is not a setting": "Rich_Indexing: {}",
    "compaction: is not a setting": SAMPLE + "compaction: {}",
    "maxTokens: must be indented": "rich-indexing:\nmaxTokens: 5",
    "providers: is given a second time (line 11)": SAMPLE + "providers: {}",
    "providers.local.baseUrl: is given a second time": SAMPLE + "    baseUrl: http://x",
    "file: holds none of rich-indexing": "# nothing\n",
    "only llm-deepseek": "llm-deepseek: {}",
    "file: holds none": "- rich-indexing",
    "line 2: holds a tab": "rich-indexing:\n\tenabled: true",
    "line 2: opens a bracket": "rich-indexing:\n  tiers: [{ratio: 1\n  maxTokens: 5",
    "line 3: is not indented": "rich-indexing:\n  enabled: true\n maxTokens: 5",
    "line 3: is not indented like": "rich-indexing:\n  enabled: true\n    maxTokens: 5",
    "line 1: holds a second colon": "sessions: a: b",
    "line 1: has a value that must be put in quotes": "sessions: @home",
    "line 1: holds a backslash": r'sessions: "C:\data"',
    "line 1: refers with *": "sessions: *nowhere",
    "line 11: starts a second document": f"{SAMPLE}---\n{SAMPLE}",
    "line 1: must start with a plain name": '"\\ud800": 1',
    "file: holds an escape": 'rich-indexing: "\\U99999999"',
    "file: must be text, saved as UTF-8": SAMPLE.encode("cp1252"),
    "file: must be at most 256 KB": SAMPLE + "#" * config_file.MAX_BYTES,
    "file: is nested too deeply": "rich-indexing: " + "[" * 2000,
    "rich-indexing.maxTokens: must be a plain value": "rich-indexing: {maxTokens: !!js 2 * 3}",
    "rich-indexing: is too large": ALIAS_BOMB + "rich-indexing: *a11",
    "providers: is too large or too deep": "providers: &self {again: *self}",
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_refusal_names_the_key_or_the_line(message):
    with pytest.raises(config.InvalidSettings) as refusal:
        settings_of(REFUSED[message])
    assert message in str(refusal.value)


def test_a_syntax_error_does_not_quote_its_line():
    with pytest.raises(config.InvalidSettings) as refusal:
        settings_of("llm-deepseek:\n  apiKey: made-up-secret: oops")
    assert "made-up-secret" not in str(refusal.value)


def refusal_of(text):
    with pytest.raises(config.InvalidSettings) as refusal:
        settings_of(text)
    return str(refusal.value)


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("gentle", "maximun", r"tier 1 › law: must be 'gentle'.* \(line 4\)"),
        ("baseUrl", "baseUlr", r"providers.local.baseUlr: is not a setting \(line 10\)"),
        ("provider: local", "provider: lokal", r"primary › provider: must be one .* \(line 6\)"),
    ],
)
def test_a_wrong_value_or_key_is_named_with_its_line_and_as_on_its_card(right, wrong, message):
    assert re.search(message, refusal_of(SAMPLE.replace(right, wrong)))


@pytest.mark.parametrize("line", [2, 3, 5, 6, 7, 8, 9, 10])
@pytest.mark.parametrize(("right", "wrong"), [(":", ""), ("^ *", "\t")])
def test_a_missing_colon_or_a_tab_is_named_on_its_own_line(line, right, wrong):
    lines = SAMPLE.splitlines()
    lines[line - 1] = re.sub(right, wrong, lines[line - 1], count=1)
    assert re.search(rf"line {line}\b", refusal_of("\n".join(lines)))


@pytest.mark.parametrize("quote", ["'", '"'])
@pytest.mark.parametrize(
    "later", ["", "  other: {baseUrl: Qhttp://xQ}", "  other:\n    baseUrl: Qx: yQ"]
)
def test_an_open_quote_is_named_on_its_own_line(quote, later):
    text = SAMPLE.replace("modèle", "Qmodèle") + "# more\n" * 90 + later
    assert refusal_of(text.replace("Q", quote)) == "line 7: opens a quote that is not closed"
