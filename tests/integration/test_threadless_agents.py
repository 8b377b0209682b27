"""Agents that send no session id, known or not, through the real gateway."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.integration.test_agent_shapes import RUN, among, rows
from tests.support.agent import HTTP, source_file
from tests.support.climbing import cache_breaks, climb, climb_to_checkpoint
from tests.support.lookalikes import DIRECTORY, OWN_SUMMARY, RULE, SKILL, TASK, turns, words_in
from tests.support.more_lookalikes import (
    THREADLESS,
    Aider,
    Cline,
    Crush,
    GeminiCli,
    PosingQwenCode,
    QwenCode,
    Stranger,
)
from tests.support.provider import completion, failure

each_way = pytest.mark.parametrize("launch", [RUN, None])


def begin(server, agent):
    agent.step()
    return server.sessions()[0]["id"]


def compact(provider, agent):
    provider.on_step = lambda call: completion(call, OWN_SUMMARY)
    agent.compact()
    provider.on_step = lambda call: None


@among(*THREADLESS, Stranger)
def test_two_checkpoints_and_a_resume_keep_one_session(server, provider, kind):
    agent = kind(server)
    first = climb_to_checkpoint(server, agent, provider, RUN)
    agent.start(server, "run-2")
    agent.reply("Now total them")
    assert provider.steps[-1].checkpoint.endswith(first.checkpoint.rpartition("reminder>")[2])
    last = climb_to_checkpoint(server, agent, provider, RUN)

    assert rows(server, "id", "agent", "title", "workspace") == [(RUN, kind.name, TASK, DIRECTORY)]
    assert server.state("run-2")["steps"] == len(provider.steps)
    assert words_in(last.checkpoint) == [TASK, "Now total them"]
    assert all(RULE in call.text and SKILL in call.text for call in provider.steps)
    assert len(cache_breaks(provider.steps)) <= 2 + issubclass(kind, QwenCode)  # its own doing
    assert len(provider.refusals) == (kind is PosingQwenCode)  # and so is a stale signature


@among(GeminiCli, QwenCode, PosingQwenCode, Crush)
@each_way
def test_a_side_call_moves_none_of_the_sessions_figures(server, kind, launch):
    agent = kind(server, launch)
    agent.title_call().send()
    session = begin(server, agent)
    before = server.settled(session)["tokens"]
    agent.title_call().send()

    assert rows(server, "title", "steps", "tokens") == [(TASK, 1, before)]


@pytest.mark.parametrize(
    ("kind", "launch"), [*((kind, RUN) for kind in THREADLESS), (QwenCode, None), (Crush, "s1")]
)
def test_a_subagent_is_a_session_under_its_parent(server, kind, launch):
    parent = kind(server, launch)
    root = begin(server, parent)
    child = kind(server, launch, "Count the barges", parent)
    for agent in (child, parent, child, child):
        agent.step()

    assert rows(server, "title", "parentId", "steps", "workspace") == [
        ("Count the barges", root, 3, DIRECTORY),
        (TASK, None, 2, DIRECTORY),
    ]


@pytest.mark.parametrize(
    ("kind", "launch", "again"),
    [*((kind, RUN, RUN) for kind in THREADLESS), (GeminiCli, None, None), (QwenCode, RUN, "run-2")],
)
def test_the_session_and_the_users_words_outlast_its_own_compaction(
    server, provider, kind, launch, again
):
    agent = kind(server, launch)
    session = begin(server, agent)
    climb(server, agent, 2, session)
    compact(provider, agent)
    agent.start(server, again)
    climb(server, agent, 2, session)

    assert rows(server, "id", "title", "steps") == [(session, TASK, 5)]
    assert OWN_SUMMARY in provider.steps[-1].text and TASK in provider.steps[-1].text


@each_way
def test_two_conversations_that_compact_each_keep_their_own_words(server, provider, launch):
    tasks = ("Paint the locks", "Count the barges", "Dredge the basin")
    agents = [GeminiCli(server, launch, task) for task in tasks]
    for agent in agents * 3:
        agent.step()
    for number, agent in enumerate(agents):
        summary = f"<state_snapshot>Part {number} is under way.</state_snapshot>"
        provider.on_step = lambda call, summary=summary: completion(call, summary)
        del agent.history[-4:]  # it has the older part summarised
        agent.compact()
        agent.history = agent.opening(summary if number < 2 else summary.replace("is", "was"))
    provider.on_step = lambda call: None
    for agent in agents:
        agent.step()

    sent = [[task for task in tasks if task in call.text] for call in provider.steps[-3:]]
    assert sent == [[tasks[0]], [tasks[1]], []]
    assert len(server.sessions()) == 4


def test_a_launch_may_hold_two_conversations_and_another_may_open_alike(server):
    agents = Cline(server), Cline(server, task="Paint the locks"), Cline(server, "run-2")
    for agent in agents * 2:
        agent.step()

    assert rows(server, "title", "parentId", "steps") == [
        ("Paint the locks", None, 2),
        *[(TASK, None, 2)] * 2,
    ]


@each_way
def test_aider_is_one_session_that_is_metered_and_never_folded(server, provider, launch):
    agent = Aider(server, launch)
    for number in range(7):
        agent.files = source_file(number, 40_000)
        agent.ask(f"Count page {number}").raise_for_status()
        agent.side_call(
            "a diff", system="*Briefly* summarize this partial conversation about programming."
        ).send()
        agent.chat = agent.chat[-4:]

    [session] = server.sessions()
    assert (session["agent"], session["title"], session["steps"]) == ("aider", "Count page 0", 7)
    assert session["fraction"] > 0.5 and session["usage"]["promptTokens"] > 70_000
    agent.files = source_file(0, 90_000)
    assert agent.ask("One more").status_code == 400  # aider then says which files to drop
    assert provider.summaries == [] and not any(
        call.checkpoint for call in provider.calls if call.raw
    )
    assert "rebuilds its prompt" in server.text(f"/sessions/{session['id']}")
    asked = HTTP.post(f"{server.url}/api/rich-indexing/compact", json={"sessionId": session["id"]})
    assert asked.is_client_error and "rebuilds its prompt" in asked.text


def test_qwen_codes_stubs_give_way_to_the_file_and_the_skill_once_they_are_folded(server, provider):
    agent, file = QwenCode(server), {"file_path": "/srv/tolls.txt"}
    agent.step("Tolls are paid in salt.\n", "read_file", file)
    agent.step("Crease along the diagonal.", "skill", {"skill": SKILL})
    climb_to_checkpoint(server, agent, provider, RUN)
    agent.step("[File tolls.txt unchanged since last read in this session]", "read_file", file)
    agent.step(f'Skill "{SKILL}" is already loaded in context.', "skill", {"skill": SKILL})
    agent.send()

    last = provider.steps[-1]
    assert last.body["messages"][-3]["content"] == "Tolls are paid in salt.\n"
    assert "Crease along the diagonal." in last.text


# Any agent


def without_tools(agent, *texts):
    call = agent.fork()
    call.tools = []
    call.history = turns(*texts) if texts else call.history + turns("What next?")
    return call


@pytest.mark.parametrize("session", ["s1", None])
def test_a_call_without_tools_from_a_client_that_sends_them_is_a_side_call(server, session):
    agent = server.agent(session=session)
    agent.step()
    without_tools(agent, "Is this safe?").send()
    without_tools(agent).send()
    agent.step()

    assert rows(server, "title", "steps") == [("Mend the invoice parser.", 2)]


def test_a_side_call_that_comes_first_does_not_keep_the_title(server):
    agent = server.agent()
    without_tools(agent, "Is this safe?").send()
    agent.step()

    assert rows(server, "title") == [("Mend the invoice parser.",)]


def test_a_conversation_that_goes_on_without_tools_is_one_again(server):
    agent = server.agent()
    agent.step()
    agent.tools = []
    for text in "abcd":
        agent.reply(text)

    assert server.settled()["steps"] == 4


def test_another_clients_chat_is_no_side_call(server):
    server.agent(session=None).step()
    chat = without_tools(server.agent(session=None, headers={"user-agent": "chat/1"}), "Hello")
    chat.send()

    assert len(server.sessions()) == 2


@pytest.mark.parametrize("order", ["aaabbb", "ababab", "abbbaa"])
@pytest.mark.parametrize("protocol", ["chat", "gemini"])  # on which their steps are alike too
def test_two_clients_that_open_alike_get_their_own_steps_and_bills(
    server, provider, protocol, order
):
    agents = {name: server.agent(protocol, None) for name in "ab"}
    for name in order:
        agents[name].step()

    bill = sum(call.size for call in provider.steps) // 2
    assert [(s["steps"], s["usage"]["promptTokens"]) for s in server.sessions()] == [(3, bill)] * 2


def test_so_do_two_that_open_at_the_same_moment(server, provider):
    both = threading.Barrier(2)
    provider.on_step = lambda call: both.wait(30) < 0

    def work(agent):
        for _ in range(3):
            agent.step()

    with ThreadPoolExecutor() as pool:
        list(pool.map(work, [server.agent(session=None), server.agent(session=None)]))

    assert rows(server, "steps") == [(3,), (3,)]


def test_a_retry_of_an_opening_that_failed_makes_no_second_session(server, provider):
    agent = server.agent(session=None)
    provider.on_step = lambda call: failure(529, "Overloaded")
    agent.post()
    provider.on_step = lambda call: None
    agent.step()
    agent.step()

    assert rows(server, "steps") == [(2,)]
