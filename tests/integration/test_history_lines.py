"""The prompt is a function of the request and the stored edits: retries, forks and restarts."""

from tests.support import servers
from tests.support.climbing import climb, climb_to_checkpoint


def test_a_retry_gives_the_same_bytes_though_a_summary_is_ready(server, provider, protocol):
    agent = server.agent(protocol)
    climb(server, agent, 6)
    agent.send()
    server.compact()
    server.drain()
    agent.send()

    assert provider.steps[-1].raw == provider.steps[-2].raw
    assert server.state()["steps"] == 7
    agent.add_step()
    agent.send()
    assert provider.steps[-1].checkpoint


def test_after_a_kill_and_a_restart_each_request_gives_the_same_bytes(tmp_path, provider):
    settings = {
        "providers": {"test": {"baseUrl": provider.url}},
        "context-window-reminder": {"everySteps": 3},
    }
    with servers.Process(tmp_path, settings) as server:
        agent = server.agent("messages")
        requests = []
        while len({call.checkpoint for call in provider.steps}) < 3:
            requests.append(agent.step().request.content)
            server.drain()
        before = [call.raw for call in provider.steps]
        server.kill()
        server.start()
        for request in requests:
            assert agent.post(request).status_code == 200

    assert any(b"Context window:" in raw for raw in before)
    assert [call.raw for call in provider.steps[len(before) :]] == before


def test_a_fork_from_before_a_checkpoint_sees_nothing_of_it(server, provider):
    agent = server.agent("responses")
    climb_to_checkpoint(server, agent, provider)

    fork = agent.fork(9, f"{server.url}/p/test/s/fork")
    fork.add_step("A result that the first line never had.")
    assert fork.send().request.content == provider.steps[-1].raw
    assert server.state("fork")["engine"]["tierPointer"] == -1


def test_a_fork_from_after_a_checkpoint_keeps_it_and_its_pointer(server, provider):
    agent = server.agent("messages")
    origin = climb_to_checkpoint(server, agent, provider)

    agent.fork(base_url=f"{server.url}/p/test/s/fork").send()
    assert provider.steps[-1].units[: len(origin.units)] == origin.units
    assert server.state("fork")["engine"]["tierPointer"] == 0


def test_a_rewind_leaves_the_checkpoint_and_the_pointer_behind(server, provider):
    agent = server.agent()
    climb_to_checkpoint(server, agent, provider)

    rewound = agent.fork(5)
    rewound.add_step("Another way.")
    assert rewound.send().request.content == provider.steps[-1].raw
    assert server.state()["engine"]["tierPointer"] == -1


def test_another_workspace_shares_no_checkpoint(server, provider):
    agent = server.agent()
    climb_to_checkpoint(server, agent, provider)

    agent.fork(base_url=f"{server.url}/p/test/w/elsewhere/s/other").send()
    assert provider.steps[-1].checkpoint is None


def test_a_checkpoint_survives_a_new_system_prompt_and_rewritten_results(server, provider):
    agent = server.agent()
    checkpoint = climb_to_checkpoint(server, agent, provider).checkpoint
    agent.system = "You are in plan mode."
    agent.history[2]["result"] = "[cleared by the agent]"
    agent.step()

    assert provider.steps[-1].checkpoint == checkpoint


def test_without_an_id_a_session_is_told_by_its_history(server, provider):
    agent = server.agent("gemini", session=None)
    agent.step()
    [session] = server.sessions()
    climb_to_checkpoint(server, agent, provider, session["id"])
    server.agent("gemini", session=None, opening="Another task.").step()

    assert sorted(each["title"] for each in server.sessions()) == [
        "Another task.",
        "Mend the invoice parser.",
    ]
