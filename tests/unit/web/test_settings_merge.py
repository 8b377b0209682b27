"""Two people change one card of the settings."""

import copy
import random

import pytest

from ctxweb.web.settings import conflicts


def route(model, effort="default"):
    return {"provider": "local", "model": model, "reasoningEffort": effort}


def tier(ratio, law="gentle", keep=0.1):
    return {"ratio": ratio, "retainRatio": keep, "law": law}


X, Y, LOW, HIGH = route("x"), route("y"), tier(0.3), tier(0.6, "maximum", 0.05)
Z = route("z", "high") | {"provider": "other"}


@pytest.mark.parametrize(
    ("before", "one", "other", "both"),
    [
        ([X, Y], [Y, X], [route("x", "low"), Y], [Y, route("x", "low")]),
        ([X, Y], [Y], [X, route("y", "low")], [route("y", "low")]),
        ([X, Y], [route("z"), Y], [route("x", "low"), Y], [route("z", "low"), Y]),
        ([X], [X, Y], [X, Y], [X, Y]),
        ([X, Y], [Z, Y], [X, route("y", "low")], [Z, route("y", "low")]),
        ([X, Y], [Y, route("z")], [route("x", "low"), Y], [Y, route("z", "low")]),
        ([LOW], [tier(0.35)], [tier(0.3, "standard")], [tier(0.35, "standard")]),
        ([LOW], [tier(0.35)], [LOW, HIGH], [tier(0.35), HIGH]),
        ([LOW], [LOW, tier(0.9)], [LOW, HIGH], [LOW, HIGH, tier(0.9)]),
    ],
)
def test_rows_are_merged_as_they_were_meant(before, one, other, both):
    table = "tiers" if "ratio" in before[0] else "models"
    before, one, other, both = ({table: rows} for rows in (before, one, other, both))
    assert conflicts.merge(before, one, other) == conflicts.merge(before, other, one) == both
    assert not any(change.clashes for change in conflicts.changes(before, one, other))


@pytest.mark.parametrize(
    ("other", "names"),
    [([route("x", "low"), Y], ["z", "y"]), ([Y], ["z", "y"]), ([X, Y, Z], ["z", "y"])],
)
def test_a_replaced_model_does_not_come_back_and_its_successor_is_there_once(other, names):
    for sides in (([Z, Y], other), (other, [Z, Y])):
        merged = conflicts.merge(*({"models": each} for each in ([X, Y], *sides)))
        assert [row["model"] for row in merged["models"]] == names


def provider(port=1, key=None, **windows):
    models = {name: {"contextWindow": size} for name, size in windows.items()}
    return {"baseUrl": f"http://127.0.0.1:{port}", "apiKeyEnv": key, "models": models}


@pytest.mark.parametrize(
    ("one", "other", "both"),
    [
        ({"b": provider(m=9)}, {"a": provider(key="K", m=9)}, {"b": provider(key="K", m=9)}),
        ({"a": provider(n=9)}, {"a": provider(m=5)}, {"a": provider(n=5)}),
        ({"b": provider(n=9)}, {"a": provider(m=5)}, {"b": provider(n=5)}),
        ({"b": provider(m=9)}, {"b": provider(key="K", m=9)}, {"b": provider(key="K", m=9)}),
    ],
)
def test_a_renamed_provider_or_model_takes_the_others_change_along(one, other, both):
    before = {"a": provider(m=9)}
    assert conflicts.merge(before, one, other) == conflicts.merge(before, other, one) == both
    assert not any(change.clashes for change in conflicts.changes(before, one, other))


def test_two_new_names_clash_and_mine_is_taken():
    before, mine, theirs = ({name: provider()} for name in "abc")
    assert conflicts.merge(before, mine, theirs) == mine
    [change] = conflicts.changes(before, theirs, mine)
    assert (change.thing, change.theirs, change.both, change.clashes) == (
        "a › new name",
        "c",
        "b",
        True,
    )


def test_a_key_does_not_pass_to_a_provider_at_another_address():
    merged = conflicts.merge({"a": provider()}, {"b": provider(2)}, {"a": provider(key="K")})
    assert merged == {"b": provider(2)}


def test_each_side_keeps_the_route_that_it_added():
    merged = conflicts.merge({"models": [X]}, {"models": [X, Y]}, {"models": [X, route("z")]})
    assert merged == {"models": [X, route("z"), Y]}


@pytest.mark.parametrize(
    ("mine", "theirs"),
    [([tier(0.35), HIGH], [tier(0.4), HIGH]), ([HIGH], [tier(0.4), HIGH])],
)
def test_where_both_changed_one_thing_it_is_shown_and_mine_is_kept(mine, theirs):
    before, mine, theirs = ({"tiers": rows} for rows in ([LOW, HIGH], mine, theirs))
    assert conflicts.merge(before, mine, theirs) == mine
    clashes = [each.thing for each in conflicts.changes(before, theirs, mine) if each.clashes]
    assert clashes == ["tier 1 › ratio"]


def change(table, name, **fields):
    return lambda part: next(row for row in part[table] if row["id"] == name).update(fields)


def remove(table, name):
    return lambda part: part.update({table: [row for row in part[table] if row["id"] != name]})


def add_tier(ratio):
    def add(part):
        part["tiers"].append(tier(ratio, f"law at {ratio}", ratio / 7) | {"id": ratio})
        part["tiers"].sort(key=lambda row: row["ratio"])

    return add


def possible_edits(chance):
    """Edits of which no two touch the same thing. Only the test knows a row by its id."""
    edits = [
        lambda part: part.update(maxTokens=99),
        lambda part: part.update(byPrice=False),
        lambda part: part["models"].reverse(),
        *map(add_tier, (0.15, 0.45, 0.95)),
    ]
    for at in range(4):
        ratio, law = 0.22 + at / 5, f"changed {at}"
        changes = [change("tiers", at, ratio=ratio), change("tiers", at, law=law)]
        edits += chance.choice([changes, changes, [remove("tiers", at)]])
        effort = change("models", at, reasoningEffort="low")
        edits.append(chance.choice([effort, remove("models", at)]))
    return edits


@pytest.mark.parametrize("seed", range(5))
def test_changes_to_different_things_both_survive(seed):
    chance = random.Random(seed)
    start = {
        "maxTokens": 1,
        "byPrice": True,
        "tiers": [tier(0.2 + at / 5, f"law {at}", at / 100) | {"id": at} for at in range(4)],
        "models": [route(f"m{at}") | {"id": at} for at in range(4)],
    }

    def after(edits):
        part = copy.deepcopy(start)
        for edit in edits:
            edit(part)
        for row in (*part["tiers"], *part["models"]):
            del row["id"]
        return part

    for _ in range(100):
        edits = chance.sample(possible_edits(chance), 6)
        mine, theirs = edits[: chance.randint(1, 3)], edits[3:]
        assert conflicts.merge(after([]), after(mine), after(theirs)) == after(mine + theirs)
