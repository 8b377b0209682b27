import json
import random
from functools import partial

import pytest
from django.db import connection

from ctxweb.core.history import digest_of
from ctxweb.recall.tools import recall_of
from ctxweb.store.search import Term, excerpt, matching
from tests.support.originals import add, long_result, session_with

ODD = [
    *('say "hi', "it's", "100%", "a_b", "a*b", "*", "%", "_", '"', "\\", "C:\\temp\\new"),
    *("NEAR(a b)", "x OR y", "text:foo", "^start", "(", "-1", "$1", "%s", "{}", "[a-z]+", "😀"),
    *("'; DROP TABLE store_content; --", "src/app/main.py", "数据库迁移", "迁移", "库", "x\u2028y"),
]


def found(session, query):
    return [original.content.text for original in matching(session, query)]


@pytest.mark.parametrize("query", ODD)
def test_any_string_is_only_a_string(db, query):
    session = session_with("s", f"before{query}after", "100 axb ab b start foo 1 hi 数据")
    assert found(session, query) == [f"before{query}after"]
    lines = excerpt(f"one\nbefore{query}after", query, context=0).lines
    assert [(line.number, line.pieces[1]) for line in lines] == [(2, (query.strip(), True))]


@pytest.mark.parametrize(
    "query", ["", "  \n", "\0", "\ud83d", "z" * 10_000, "😀" * 100_000], ids=len
)
def test_empty_and_outsized_queries_find_nothing(db, query):
    assert found(session_with("s", "some text"), query) == []
    assert excerpt("some text", query).lines == []


def test_a_long_paste_finds_its_source(db):
    text = long_result()
    assert found(session_with("s", text, long_result(500)), text[20_000:30_000]) == [text]


def test_nul_parts_words(db):
    assert found(session_with("s", "left and right"), "left\0right") == ["left and right"]


@pytest.mark.parametrize("query", ["timeouterror", "ошибка", "ÉCHEC", "éc"])
def test_case_does_not_matter(db, query):
    assert len(found(session_with("s", "TimeoutError ОШИБКА Échec"), query)) == 1


def test_the_words_are_tried_only_where_the_phrase_is_nowhere(db):
    session = session_with("s", "retry budget spent", "the budget of one retry", "retry")
    assert found(session, "retry budget") == ["retry budget spent"]
    assert found(session, "budget retry") == ["retry budget spent", "the budget of one retry"]


def test_only_the_sessions_own_searchable_texts_are_found(db):
    session = session_with("s", "needle shared")
    session_with("other", "needle shared", "needle foreign")
    add(session, "needle in an image", searchable=False)
    assert found(session, "needle") == found(session, "ne") == ["needle shared"]


WRITTEN = ['print("hello world")', "C:\\proj\\app.py", "数据库", "Échec 😀", "a\tb\nc", "<a/>&"]
WRITERS = {
    "python": json.dumps,
    "node": partial(json.dumps, ensure_ascii=False),
    "php": lambda value: json.dumps(value).replace("/", "\\/"),
    "go": lambda value: json.dumps(value).replace("<", "\\u003c").replace("&", "\\u0026"),
}


@pytest.mark.parametrize("kind", ["call", "result"])
@pytest.mark.parametrize("writer", WRITERS)
def test_json_is_searched_as_it_reads(db, writer, kind):
    session = session_with("s")
    for text in WRITTEN:
        add(session, WRITERS[writer]({"content": f"one\n{text}\ntwo"}), kind=kind)
    for text in WRITTEN:
        [original] = matching(session, text.swapcase())
        assert text in json.loads(original.content.text)["content"]
        assert excerpt(original.content.text, text).lines


def test_any_part_of_any_argument_is_found():
    dice = random.Random(1)
    for _ in range(300):
        text = "".join(dice.choices('abn u0"\\/\n\t<&é库😀\x1b', k=30))
        start = dice.randrange(25)
        query = text[start : start + dice.randint(1, 12)]
        assert Term(query).is_in(WRITERS[dice.choice([*WRITERS])](text).casefold()), query


def test_recall_and_the_page_show_a_call_as_it_reads(db, client):
    session = session_with("s")
    arguments = {"path": "C:\\proj\\app.py", "edits": [{"new": '# 数据库\nprint("hello world")'}]}
    call = add(session, json.dumps(arguments), kind="call")
    recall = recall_of(session)
    lines = '1: path: C:\\proj\\app.py\n2: edits[0].new:\n3: # 数据库\n4: print("hello world")'

    assert lines in recall.search('print("hello world")')
    assert recall.read(call.content.digest[:12], "3").endswith("\n3: # 数据库")
    assert '"edits": [' in recall.search('"edits":')
    assert "<mark>数据库</mark>" in client.get("/sessions/s/conversation", {"q": "数据库"}).text


def test_a_text_that_was_stored_plain_is_found_beside_a_packed_one(db):
    plain, packed = long_result(500), long_result(600)
    session = session_with("s", plain, packed)
    with connection.cursor() as cursor:
        cursor.execute(
            "UPDATE store_content SET text = %s WHERE digest = %s", [plain, digest_of(plain)]
        )
    assert found(session, "case_0400") == [plain, packed]


def test_a_line_in_the_middle_comes_with_its_context():
    result = excerpt(long_result(), "CASE_1000")
    assert [line.number for line in result.lines] == [998, 999, 1000, 1001, 1002]
    assert result.lines[2].pieces == [("test_", False), ("case_1000", True), (" passed", False)]
    assert result.more == 0


def test_an_excerpt_is_bounded_and_marks_its_gaps():
    result = excerpt(long_result(), "00 passed", context=1, limit=2)
    assert [line.number for line in result.lines] == [99, 100, 101, 199, 200, 201]
    assert [line.number for line in result.lines if line.after_gap] == [199]
    assert result.more == 18


def test_the_line_with_most_of_the_words_wins():
    assert excerpt(long_result(), "passed 1500", context=0, limit=1).lines[0].number == 1500


def test_a_phrase_of_several_lines_is_shown_where_it_stands():
    result = excerpt(long_result(), "passed\ntest_case_1500 passed\ntest", context=0, limit=1)
    assert result.lines[0].number == 1500


def test_a_long_line_is_shown_around_its_match():
    [line] = excerpt("x" * 50_000 + "needle" + "y" * 50_000, "needle").lines
    assert len(line.text) < 310
    assert line.text.startswith("…x") and "xneedley" in line.text and line.text.endswith("y…")
