"""The ladder and the checkpoint, seen from the provider's side."""

import re
import threading

import pytest

from ctxweb.checkpoint import laws
from tests.support import servers
from tests.support.agent import source_file
from tests.support.climbing import cache_breaks, climb, climb_to_checkpoint
from tests.support.provider import strings

RULE = "Never touch vendor/, and keep 金额 in cents.\n  Even   this spacing matters."
EDIT = {"path": "src/ledger/rounding.py", "old_string": "round", "new_string": "round_half_even"}


def law_asked_for(call):
    return next(name for name, law in laws.LAWS.items() if law.rule in call.text)


def test_a_long_turn_climbs_the_ladder_and_stays_on_its_last_tier(server, provider):
    agent = server.agent("messages")
    climb(server, agent, 130)

    asked = list(map(law_asked_for, provider.summaries))
    assert asked[:5] == ["gentle", "standard", "consolidating", "maximum", "maximum"]
    assert server.state()["engine"]["tierPointer"] == 3
    assert (provider.refusals, provider.overflows) == ([], [])
    assert len(cache_breaks(provider.steps)) == len({c.checkpoint for c in provider.steps}) - 1
    assert all("Mend the invoice parser." in call.text for call in provider.steps)
    assert all(call.text.count("<compacted-summary>") <= 1 for call in provider.steps)


def test_two_folds_are_accepted_and_each_breaks_the_cache_once(server, provider, protocol):
    agent = server.agent(protocol)
    for _ in range(2):
        climb_to_checkpoint(server, agent, provider)
    climb(server, agent, 2)

    assert provider.refusals == [] and len(cache_breaks(provider.steps)) == 2
    assert all("Mend the invoice parser." in call.text for call in provider.steps)
    assert provider.steps[-1].text.count("<compacted-summary>") == 1


@pytest.mark.shipped_timeouts
def test_an_agent_that_never_waits_gets_through_two_windows(server, provider):
    agent = server.agent("messages")
    for _ in range(20):
        agent.step(source_file(len(agent.history), 8_000))

    assert provider.steps[-1].checkpoint and provider.refusals == []
    [session] = server.sessions()
    assert servers.until(lambda: server.state(session["id"])["steps"] == 20)


def test_below_the_first_tier_a_request_passes_byte_for_byte(server, provider, protocol):
    agent = server.agent(protocol)
    sent = [agent.step().request.content for _ in range(6)]

    assert [call.raw for call in provider.steps] == sent
    assert server.state()["engine"]["tierPointer"] == -1
    assert provider.summaries == []


def test_a_jump_over_several_tiers_fires_only_the_highest(server, provider):
    agent = server.agent()
    agent.step()
    for _ in range(25):
        agent.add_step()
    climb(server, agent, 3)

    assert list(map(law_asked_for, provider.summaries)) == ["consolidating"]
    assert server.state()["engine"]["tierPointer"] == 2


def test_the_agent_goes_on_while_the_summary_is_written(server, provider):
    release = threading.Event()
    provider.on_summary = lambda call: release.wait(30) and None
    agent = server.agent()
    for _ in range(18):
        agent.step()
    servers.until(lambda: provider.summaries)
    assert not any(call.checkpoint for call in provider.steps)

    release.set()
    server.drain()
    agent.step()
    assert provider.steps[-1].checkpoint
    assert len(provider.summaries) == 1


def test_a_checkpoint_has_its_sections_the_users_words_and_the_names(server, provider, protocol):
    agent = server.agent(protocol, opening=RULE)
    agent.step("Edited.", "edit", EDIT)
    agent.step("LedgerDriftError at 3fa9c1d", "bash", {"command": "make check-ledger"})
    agent.reply("Now the totals, please.")
    checkpoint = climb_to_checkpoint(server, agent, provider).checkpoint

    assert re.findall(r"^## (.*)", checkpoint, re.MULTILINE) == [
        *("Primary Request and Intent", "Key Technical Concepts", "Files and Code"),
        *("Errors and Fixes", "Pending Jobs", "Current Work", "Next Step", "Critical Context"),
        *("Problem-Solving Notes", "User Messages", "Working Files", "Keyword Index"),
    ]
    assert "## Pending Jobs\n(none)" in checkpoint
    assert "Private musing" not in checkpoint
    assert checkpoint.index(RULE) < checkpoint.index("Now the totals, please.")
    assert "### Files edited\n- src/ledger/rounding.py" in checkpoint
    assert "round_half_even" in checkpoint
    assert all(name in checkpoint for name in ("LedgerDriftError", "3fa9c1d", "make check-ledger"))


def test_the_users_words_and_the_index_outlast_every_law(server, provider):
    agent = server.agent(opening=RULE)
    agent.step("Edited.", "edit", EDIT)
    agent.reply("Now the totals, please.")
    for _ in range(4):
        checkpoint = climb_to_checkpoint(server, agent, provider).checkpoint

    assert law_asked_for(provider.summaries[-1]) == "maximum"
    assert RULE in checkpoint
    assert "src/ledger/rounding.py" in checkpoint
    assert "Problem-Solving Notes" not in checkpoint


def test_the_own_route_is_asked_with_the_head_as_it_was_sent(server, provider):
    climb_to_checkpoint(server, server.agent(), provider)

    [summary] = provider.summaries
    head = summary.units[:-1]
    assert len(head) > 8
    assert provider.steps[-2].units[: len(head)] == head
    assert summary.headers["authorization"] == provider.steps[0].headers["authorization"]


def test_long_results_of_the_tail_are_pruned_in_the_same_edit(server, provider, protocol):
    provider.window = 100_000
    agent = server.agent(protocol)
    for _ in range(36):
        agent.add_step()
    older, newest = source_file("older", 14_000), source_file("newest", 14_000)
    agent.step(older, "bash", {"command": "make report"})
    agent.step(newest, "bash", {"command": "make report"})
    agent.send()
    server.compact()
    server.drain()
    agent.add_step()
    climb(server, agent, 2)

    texts = list(strings(provider.steps[-1].body))
    [pruned] = [text for text in texts if text.startswith(older[:4_096])]
    assert pruned.endswith(older[-1_024:])
    assert "ctxweb recall --session s1" in pruned
    assert len(pruned) < 5_500
    assert newest in texts
    assert len(cache_breaks(provider.steps)) == 1


def test_so_are_those_that_came_while_the_summary_was_written(server, provider):
    provider.window, release = 100_000, threading.Event()
    provider.on_summary = lambda call: release.wait(30) and None
    agent = server.agent()
    for _ in range(20):
        agent.add_step()
    agent.send()
    server.compact()
    servers.until(lambda: provider.summaries)
    agent.add_step(
        "filler " * 1_000 + "LateArrivalError " + "filler " * 1_000, "bash", {"command": "make"}
    )
    agent.step()
    agent.step()
    server.state()  # which waits until those steps are stored
    release.set()
    server.drain()
    agent.send()

    assert "ctxweb pruned" in provider.steps[-1].text
    assert "LateArrivalError" in provider.steps[-1].checkpoint


def test_compact_now_takes_the_next_tiers_law_and_leaves_the_pointer(server, provider):
    agent = server.agent()
    climb_to_checkpoint(server, agent, provider)
    climb(server, agent, 4)
    server.compact()
    server.drain()
    agent.step()

    state = server.state()
    assert (state["lastCompaction"]["trigger"], state["lastCompaction"]["law"]) == (
        "manual",
        "standard",
    )
    assert state["engine"]["tierPointer"] == 0
    assert provider.steps[-1].size < provider.steps[-2].size


def test_switched_off_the_stock_policy_applies_and_checkpoints_stay(server, provider):
    agent = server.agent()
    first = climb_to_checkpoint(server, agent, provider).checkpoint
    server.configure("rich_indexing", enabled=False)
    climb(server, agent, 1)
    assert provider.steps[-1].checkpoint == first

    climb_to_checkpoint(server, agent, provider)
    assert provider.steps[-2].size >= 0.8 * provider.window > provider.steps[-3].size
    assert law_asked_for(provider.summaries[-1]) == "standard"
    assert server.state()["engine"]["tierPointer"] == 0


def test_signed_thinking_goes_before_the_pin_and_stays_after_it(server, provider):
    agent = server.agent("messages")
    assert '"thinking"' not in climb_to_checkpoint(server, agent, provider).text
    climb(server, agent, 2)

    assert provider.steps[-1].text.count('"type": "thinking"') == 2
    assert provider.refusals == []


def test_counting_tokens_gets_the_same_edits_and_moves_nothing(server, provider):
    agent = server.agent("messages")
    checkpoint = climb_to_checkpoint(server, agent, provider).checkpoint
    before = server.state()

    assert agent.post(path="/count_tokens").status_code == 200
    assert provider.calls[-1].checkpoint == checkpoint
    assert server.state() == before
