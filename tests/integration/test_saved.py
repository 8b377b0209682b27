"""The same conversations, sent directly and through ctxweb to providers that keep a cache."""

from datetime import timedelta
from random import Random

import pytest

from ctxweb.store.models import Session
from tests.integration.test_gate import force
from tests.support.agent import source_file
from tests.support.caches import PRICE, AutomaticCache, ExplicitCache
from tests.support.provider import MODEL, Provider
from tests.support.reading import read

EXPLICIT, AUTOMATIC = ("messages", ExplicitCache), ("chat", AutomaticCache)
LONG_SYSTEM_PROMPT = "Follow the conventions of the repository that you work in. " * 450
PROSE = "The importer accepts every invoice whose total agrees with the sum of its lines. "


class Twins:
    """Each request goes to one provider through ctxweb, and to another directly."""

    def __init__(self, server, provider, direct, protocol, cache):
        limits = {"contextWindow": 200_000, "price": PRICE}
        models = {MODEL: limits, "another": limits}
        server.configure("providers", test={"baseUrl": provider.url, "models": models})
        tiers = [{"ratio": 0.9, "retainRatio": 0.015, "law": "gentle"}]  # only `fold` folds
        server.configure("rich_indexing", byPrice=False, tiers=tiers)
        server.configure("context_window_reminder", everySteps=3)
        self.server, self.agent, self.direct_url = server, server.agent(protocol), direct.url
        self.through, self.direct = cache(provider), cache(direct)

    def steps(self, count=1, characters=6_000):
        for _ in range(count):
            self.agent.fork(base_url=self.direct_url).send()
            number = len(self.agent.history)  # code and prose differ in characters a token
            prose = PROSE * (characters // len(PROSE))
            self.agent.step(prose if number % 3 else source_file(number, characters))
            self.server.drain()

    def fold(self):
        self.server.compact()
        self.server.drain()

    def drop(self):
        """The provider loses its cache for no reason."""
        self.through.drop()
        self.direct.drop()

    def pause(self):
        self.drop()
        self.wait_an_hour()

    def wait_an_hour(self):
        session = Session.objects.get()
        session.trace["sent_at"] -= 3_600
        session.active_at -= timedelta(hours=1)
        session.save()

    def change_model(self):
        self.agent.options["model"] = "another"

    def change_tools(self):
        self.agent.tools.append("draw")

    def change_system(self):
        self.agent.system = "It is Tuesday. " + self.agent.system

    def change_history(self):
        self.agent.history[2]["result"] = "[cleared]"

    def change_gate(self):
        force(self.server, "tool:bash")

    @property
    def total(self):
        return self.server.get("/api/usage").json()["total"]

    @property
    def misses(self):
        return {
            why: each["count"] for why, each in self.total["cacheMisses"].items() if each["count"]
        }

    def assert_true(self):
        total, truth = self.total, self.direct.bill - self.through.bill
        assert total["cost"] == pytest.approx(self.through.bill)
        assert total["saved"] == pytest.approx(truth, abs=0.03 * self.direct.bill)


@pytest.fixture
def twins(server, provider, request):
    with Provider() as direct:
        yield Twins(server, provider, direct, *getattr(request, "param", EXPLICIT))


def test_a_fold_that_has_not_paid_for_itself_is_a_loss(twins):
    twins.steps(8)
    twins.fold()
    twins.steps(2)
    twins.assert_true()
    assert twins.total["saved"] < 0 and twins.misses == {"fold": 1}


@pytest.mark.parametrize("twins", [AUTOMATIC], indirect=True)
def test_a_providers_own_misses_are_no_loss_of_ctxwebs(twins):
    twins.agent.system = LONG_SYSTEM_PROMPT
    for _ in range(2):
        twins.steps(3)
        twins.drop()
    twins.steps(2)
    assert twins.total["saved"] == pytest.approx(0, abs=0.005 * twins.direct.bill)
    assert twins.misses == {"unknown": 2}


@pytest.mark.parametrize(
    ("twins", "is_long"),
    [(EXPLICIT, True), (AUTOMATIC, False), (("responses", AutomaticCache), True)],
    indirect=["twins"],
)
def test_saved_is_true_through_folds_pauses_and_own_misses(twins, is_long):
    random = Random(f"{twins.agent.protocol} 0")
    if is_long:
        twins.agent.system = LONG_SYSTEM_PROMPT
    events = [[twins.fold], [twins.pause], [twins.drop], [twins.fold, twins.pause]]
    # Only a system prompt that is long enough to be cached shows an own miss at a fold.
    events += [[twins.fold, twins.drop]] * is_long + [[twins.change_history]]
    # The step at a fold can only be estimated, so it is of a usual size beside the history.
    twins.steps(3, 32_000)
    twins.steps()
    for together in random.sample(events, len(events)):
        for event in together:
            event()
        twins.steps(3, random.choice([4_000, 8_000]))
    twins.assert_true()
    assert twins.misses["pause"] == 2 and twins.misses["fold"] == 1


@pytest.mark.parametrize("twins", [AUTOMATIC], indirect=True)
def test_a_fold_is_not_taken_for_free_where_the_cache_has_outlived_a_pause(twins):
    twins.agent.system = LONG_SYSTEM_PROMPT
    twins.steps(2, 32_000)
    twins.steps(2)
    twins.fold()
    twins.wait_an_hour()
    twins.steps()
    twins.assert_true()
    assert twins.misses == {"fold": 1}


def test_each_miss_has_its_cause_and_its_price(twins):
    changes = {"history": twins.change_history, "tools": twins.change_tools}
    changes |= {"system": twins.change_system, "model": twins.change_model, "pause": twins.pause}
    changes |= {"unknown": twins.drop, "gate": twins.change_gate, "fold": twins.fold}
    twins.steps(3)
    for change in changes.values():
        change()
        twins.steps(2)

    assert twins.misses == dict.fromkeys(changes, 1)
    twins.assert_true()
    sent = Session.objects.get().steps.get(number=11).prompt_tokens  # before the pause
    lost = sent * (PRICE["cacheWrite"] - PRICE["cacheRead"]) / 1e6
    for by in ("day", "workspace", "model", "agent"):
        rows = twins.server.get("/api/usage", by=by).json()["rows"]
        assert sum(row["cacheMisses"]["pause"]["cost"] for row in rows) == pytest.approx(lost)
    marks = read(twins.server.get("/sessions/s1")).texts("miss")
    assert f"Cache miss at step 12: A pause · ${lost:.2f}" in " ".join(marks)
    [advice] = read(twins.server.get("/usage")).texts("advice")
    assert advice.startswith("The dearest: A change of the gate. Set the gate before")


def test_a_provider_without_a_cache_has_no_misses(twins):
    twins.through.use = twins.direct.use = lambda call, prefixes: (0, 0)
    twins.steps(6, 12_000)
    twins.fold()
    twins.steps(4)
    twins.assert_true()
    assert twins.total["saved"] > 0 and twins.misses == {}
