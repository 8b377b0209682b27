"""Two people change one gate."""

import random

import pytest

from ctxweb.core.gate import Gate
from ctxweb.web.sessions import gate_conflicts
from tests.support import seed

ROWS = [*seed.ROWS, seed.row("tool:type", "browser")]
CLICK, SCROLL, TYPE, BROWSER = "tool:click", "tool:scroll", "tool:type", "group:browser"


def gate(*keys):
    return Gate(frozenset(keys))


@pytest.mark.parametrize(
    ("before", "one", "other", "both"),
    [
        ([BROWSER], [SCROLL, TYPE], [CLICK, TYPE], [TYPE]),  # each ticks one member
        ([BROWSER], [SCROLL, TYPE], [], []),  # a member's tick, and Everything on
        ([CLICK], [BROWSER], [], [SCROLL, TYPE]),  # the group's switch, and a member's tick
        ([], [BROWSER], ["tool:fetch"], [BROWSER, "tool:fetch"]),
        (["tool:not listed"], [], ["tool:not listed", CLICK], [CLICK]),
    ],
)
def test_ticks_are_merged_as_they_were_meant(before, one, other, both):
    for mine, theirs in ((one, other), (other, one)):
        assert gate_conflicts.merge(ROWS, gate(*before), gate(*mine), gate(*theirs)) == gate(*both)


def test_a_group_that_cannot_stay_off_as_a_whole_is_shown_as_a_clash():
    changes = gate_conflicts.changes(ROWS, gate(CLICK), gate(BROWSER), gate())
    assert [change.thing for change in changes if change.clashes] == ["later members of browser"]


def test_every_row_ends_as_the_one_who_changed_it_left_it():
    chance, keys = random.Random(0), sorted({key for row in ROWS for key in row.keys})
    for _ in range(1_000):
        before, mine, theirs = (gate(*chance.sample(keys, chance.randint(0, 5))) for _ in range(3))
        merged = gate_conflicts.merge(ROWS, before, mine, theirs)
        for row in ROWS:
            decided = mine if mine.hides(row) != before.hides(row) else theirs
            assert merged.hides(row) == decided.hides(row)
