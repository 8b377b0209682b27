"""Editing a configuration's text, and taking the edit back."""

import json
from pathlib import Path

import pytest
import tomlkit
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from ctxweb.agents.setup import with_values
from ctxweb.takeover import patch
from ctxweb.takeover.formats import MARK, BadSyntax, format_of

VALUES = {("env", "url"): "http://127.0.0.1:1/p/x", ("env", "deep", "on"): True, ("top",): 7}
TEXTS = [
    *((".json", text) for text in ["", "{}", "{ }\n", "{\n}\n", '{"a":1}', '{"env":null}']),
    (".json", '{\n\t"env": {\n\t\t"url": "old"\n\t},\n\t"é": "😀 // \\" ,}"\n}'),
    (".json", '{\n    "env": {},\n    "list": [1, {"id": "x"}, []]\n}\n'),
    (".json", '{\r\n  "env": {"url": "old"},\n  "a": 1\r\n}'),
    (".jsonc", '// mine\n{ // "env": {\n  /* { */ "env": {\n    "url": "old", // why\n  },\n}\n'),
    (".jsonc", "// nothing yet"),
    (".jsonc", '{"env": {"a": 1}}'),
    *(
        (".yaml", text)
        for text in ["", "# only this", "a: 1", "---\na: 1\n", "env:\n", "env: {}\n"]
    ),
    (".yaml", "# é😀\nenv:   # mine\n    # about url\n    url: 'old'  # why\n\n\nb: |\n  text\n"),
    (".yaml", "env: {a: 1, url: old}\ntop:\n"),
    (".yaml", '{"env": {"a": 1}}\n'),
    *((".toml", text) for text in ["", "# only this", "a = 1", "[env]\n", 'env.url = "old"\n']),
    (".toml", "a = 1 # é\n\n# about env\n[env]\n  url   =   'old'   # why\n\n[[b]]\nc = 2\n"),
    (".toml", 'env = { url = "old", a = 1 }\n'),
    (".toml", "[env.deep]\na = 1\n\n[other]\nb = 2\n\n[env]\nc = 3\n"),
]
DUMPS = {".json": json.dumps, ".jsonc": json.dumps, ".yaml": yaml.safe_dump, ".toml": tomlkit.dumps}


def form_of(suffix):
    return format_of(Path("file" + suffix))


@pytest.mark.parametrize(("suffix", "original"), TEXTS)
def test_a_patch_sets_its_values_and_reverts_to_the_same_text(suffix, original):
    form = form_of(suffix)
    text, made = patch.apply(form, original, VALUES)

    assert form.load(text) == with_values(form.load(original), VALUES)
    assert (MARK in text) == (suffix != ".json")
    assert patch.revert(form, text, made) == original


@pytest.mark.parametrize(("suffix", "original"), [row for row in TEXTS if row[1].endswith("\n")])
def test_lines_added_meanwhile_stay_and_the_rest_is_the_same_text(suffix, original):
    form = form_of(suffix)
    above, below = ("\n", "\n\n") if suffix.startswith(".json") else ("# above\n", "# below\n")
    text, made = patch.apply(form, original, VALUES)

    assert patch.revert(form, above + text + below, made) == above + original + below


@pytest.mark.parametrize(("suffix", "original"), TEXTS)
def test_a_file_that_its_agent_has_saved_anew_is_reverted_by_key(suffix, original):
    form = form_of(suffix)
    text, made = patch.apply(form, original, VALUES)
    edit = {("env", "theirs"): "new", ("theme",): "dark"}
    saved = DUMPS[suffix](with_values(form.load(text), edit))

    reverted = form.load(patch.revert(form, saved, made))

    assert patch.pruned(reverted) == patch.pruned(with_values(form.load(original), edit))


@pytest.mark.parametrize(("suffix", "original"), TEXTS)
def test_a_managed_value_that_the_user_changed_is_theirs(suffix, original):
    form = form_of(suffix)
    text, made = patch.apply(form, original, VALUES)

    reverted = patch.revert(form, text.replace("127.0.0.1:1/p/x", "mine"), made)

    wanted = with_values(form.load(original), {("env", "url"): "http://mine"})
    assert patch.pruned(form.load(reverted)) == patch.pruned(wanted)
    assert MARK not in reverted
    assert ("why" in reverted) == ("why" in original)


def test_an_item_of_a_list_is_found_by_its_id_wherever_it_has_moved():
    form = form_of(".yaml")
    original = "models:\n  - id: a\n    window: 5\n"
    text, made = patch.apply(form, original, {("models", "a", "window"): 99})
    first = "models:\n  - {id: b, window: 99}\n"

    assert patch.revert(form, text.replace("models:\n", first), made) == original.replace(
        "models:\n", first
    )


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        (".yaml", "shared: &all {url: old}\nenv: *all\n"),
        (".json", '{"env": "not a mapping"}'),
        (".json", '{"env": ["not", "a mapping"]}'),
        (".toml", "env = 3\n"),
    ],
)
def test_an_edit_that_would_change_something_else_is_refused(suffix, text):
    with pytest.raises(patch.Unsafe, match="cannot set env"):
        patch.apply(form_of(suffix), text, VALUES)


@pytest.mark.parametrize(
    ("suffix", "text", "line"),
    [
        (".json", '{\n  /* a\n b */ "a": 1\n  "b": 2\n}', 4),
        (".json", "[]", 1),
        (".yaml", "a: 1\nb:\n\tc: 2\n", 3),
        (".yaml", "a: 1\nb: \x00\n", 2),
        (".toml", "a = 1\nb = two\n", 2),
        (".toml", 'a = 1\nb = """open\n', 2),
    ],
)
def test_a_text_that_cannot_be_parsed_names_its_line(suffix, text, line):
    with pytest.raises(BadSyntax, match=f"^line {line}: "):
        form_of(suffix).load(text)


words = st.text(' ab#/"\\,{}:é', max_size=6)
leaves = st.dictionaries(st.sampled_from(["url", "on", "a"]) | words, words | st.integers(2, 9))
documents = st.fixed_dictionaries({}, optional={"env": leaves, "z": leaves, "top": words})


@given(suffix=st.sampled_from(list(DUMPS)), document=documents, theirs=words)
@settings(derandomize=True, deadline=None, max_examples=200)
def test_any_document_comes_back_with_an_edit_made_inside_the_managed_block(
    suffix, document, theirs
):
    form = form_of(suffix)
    text, made = patch.apply(form, DUMPS[suffix](document), VALUES)
    key = ("env", "deep", "theirs")

    reverted = patch.revert(form, form.put(text, key, theirs, marked=False), made)

    assert patch.pruned(form.load(reverted)) == patch.pruned(with_values(document, {key: theirs}))
