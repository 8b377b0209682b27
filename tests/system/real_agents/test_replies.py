"""What a real agent sends back of a reply takes that reply's place."""

from tests.system.real_agents.wire import Reply

CONCLUSION = "The totals were off by one barge."


def test_each_reply_is_stored_once_and_the_last_one_too(driver):
    bench = driver.bench
    bench.script += [driver.shell("echo one"), driver.shell("echo two"), Reply(CONCLUSION)]
    driver.prompt("Reconcile the river ledgers")

    [root] = [session for session in bench.sessions() if not session["subagent"]]
    originals = bench.get(f"/sessions/{root['id']}/export")["originals"]
    said = [(part["kind"], part["line"]) for part in originals if part["kind"] in ("said", "call")]
    assert said == [("call", "current"), ("call", "current"), ("said", "reply")]
    assert originals[-1]["text"] == CONCLUSION
