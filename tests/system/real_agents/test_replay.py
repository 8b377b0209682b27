"""The logs that real agents leave, read by `ctxweb replay`."""

import json

import pytest

from ctxweb import agents
from tests.system.real_agents.bench import ctxweb
from tests.system.real_agents.conftest import FOLDED
from tests.system.real_agents.test_real_agents import ERRAND, TASK, reading

LOGGING = [key for key, driver in FOLDED.items() if agents.named(driver.name).log_reader]


@pytest.mark.parametrize("driver", LOGGING, indirect=True)
def test_a_replay_finds_each_step_that_the_provider_saw(driver):
    bench = driver.bench
    bench.script += [*driver.delegate(ERRAND), *reading(driver, range(16))]
    driver.prompt(TASK)
    if driver.compact:
        driver.compact()
    if driver.resume:
        driver.resume("Now total them")

    found = json.loads(bench.run(ctxweb("replay", "--json", "--window", "60000")))

    assert found["skipped"] == []
    assert found["conversations"] == len(bench.sessions())
    steps = len(bench.seen["step"]) + len(bench.seen["subagent"])
    assert (found["steps"], found["logged"]["steps"]) == (steps, steps)
    ladder = found["policies"][1]
    assert ladder["folds"] and ladder["userWordsKept"] == 1
