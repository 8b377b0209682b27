"""One real agent goes on with the work of another."""

import re

import pytest

from tests.system.real_agents.bench import Bench, ctxweb, eventually
from tests.system.real_agents.conftest import ALL
from tests.system.real_agents.test_real_agents import reading
from tests.system.real_agents.wire import Reply

RULE = "Count the barges, and never moor one at the north quay"
LAST_REPLY = "Ledger 3 is two barges short."
FOLD = re.compile("<compacted-summary>.*</compacted-summary>", re.DOTALL)


def until_folded(driver, first_ledger, folds):
    """Reads one ledger after the other, for as long as it takes."""
    bench, start = driver.bench, len(driver.bench.seen["step"])
    ledgers = reading(driver, range(first_ledger, first_ledger + 100))

    def go_on():
        seen = {each for step in bench.seen["step"][start:] for each in FOLD.findall(step.text)}
        if len(seen) >= folds:
            return driver.shell("echo folded")
        bench.script.appendleft(go_on)
        return next(ledgers)

    return [go_on]


@pytest.mark.parametrize("names", [("claude", "codex"), ("codex", "gemini")], ids="-to-".join)
def test_an_agent_goes_on_where_another_met_its_rate_limit(tmp_path, names):
    with Bench(tmp_path) as bench:
        first, second = drivers = [ALL[name](bench) for name in names]
        for driver in drivers:
            driver.configure()
        bench.serve(first.protocol, first.model, second.model)
        bench.env["CLAUDE_CODE_MAX_RETRIES"] = "0"
        steps = bench.seen["step"]

        bench.script += [*until_folded(first, 0, folds=1), Reply(LAST_REPLY)]
        first.prompt(RULE)
        bench.script += [Reply(status=429)] * 20
        with pytest.raises(AssertionError, match="429"):
            first.resume("Find them")
        bench.script.clear()
        eventually(lambda: "429" in (bench.sessions()[0]["error"] or ""))

        start, run = len(steps), ["run", "--url", bench.url, "--from", "last", second.name]
        second.command = lambda *arguments: ctxweb(*run, *arguments)
        bench.script += until_folded(second, 100, folds=2)
        bench.script += second.use_mcp("ctxweb", "recall_search", query="barge0x42") or [
            lambda: second.shell(re.search("run: (.*?) QUERY", steps[start].text)[1] + " barge0x42")
        ]
        second.prompt("Go on")

        assert all(text in steps[start].text for text in (RULE, LAST_REPLY, "Find them", "Go on"))
        assert RULE in steps[-1].text and FOLD.search(steps[-1].text)
        assert "Ledger 0 has barge0x42 moored" not in steps[-2].text
        assert "Ledger 0 has barge0x42 moored" in steps[-1].text
        assert [each["agent"] for each in bench.sessions()] == list(reversed(names))
    assert bench.refusals == []
