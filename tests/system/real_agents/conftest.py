"""The real agents, run by `make test-agents`, which puts them on CTXWEB_TEST_AGENTS."""

import os

import pytest

from tests.system.real_agents.bench import Bench
from tests.system.real_agents.drivers import DRIVERS
from tests.system.real_agents.more_drivers import MORE_DRIVERS, Aider

if not os.environ.get("CTXWEB_TEST_AGENTS"):
    collect_ignore_glob = ["test_*.py"]


FOLDED = DRIVERS | MORE_DRIVERS
ALL = FOLDED | {"aider": Aider}


@pytest.fixture(params=FOLDED)
def driver(request, tmp_path):
    """Each agent in turn, set up for a scripted provider, with ctxweb serving."""
    with Bench(tmp_path) as bench:
        driver = ALL[request.param](bench)
        driver.configure()
        bench.serve(driver.protocol, *{each.model for each in ALL.values()})
        yield driver
    assert bench.refusals == []
