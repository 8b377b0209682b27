import pytest
from django.db import connection

from ctxweb.store.search import excerpt, matching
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


def test_scattered_trigrams_are_no_match(db):
    assert found(session_with("s", "abc bcd cde"), "abcde") == []


def test_the_words_are_tried_only_where_the_phrase_is_nowhere(db):
    session = session_with("s", "retry budget spent", "the budget of one retry", "retry")
    assert found(session, "retry budget") == ["retry budget spent"]
    assert found(session, "budget retry") == ["retry budget spent", "the budget of one retry"]


def test_only_the_sessions_own_searchable_texts_are_found(db):
    session = session_with("s", "needle shared")
    session_with("other", "needle shared", "needle foreign")
    add(session, "needle in an image", searchable=False)
    assert found(session, "needle") == found(session, "ne") == ["needle shared"]


def test_postgresql_searches_without_its_index(db):
    if connection.vendor != "postgresql":
        pytest.skip("the index is optional on PostgreSQL only")
    with connection.cursor() as cursor:
        cursor.execute("DROP EXTENSION IF EXISTS pg_trgm CASCADE")
    assert found(session_with("s", "a needle", "hay"), "NEEDLE") == ["a needle"]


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
