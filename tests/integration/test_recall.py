import asyncio
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.utils import timezone
from mcp import Client, StdioServerParameters

from ctxweb.core import prune
from ctxweb.core.errors import Refused
from ctxweb.recall import which_session
from ctxweb.recall.answers import MAX_ANSWER
from ctxweb.recall.tools import recall_of
from tests.support.climbing import climb_to_checkpoint
from tests.support.commands import CTXWEB, ctxweb, environment
from tests.support.originals import add, long_result, session_with

LONG = long_result()
HANDLE = prune.handle_of(LONG)


def handles_in(answer):
    return re.findall(r"handle ([0-9a-f]{12})", answer)


def fold_the_long_result(server, provider):
    agent = server.agent(session="s", opening="compile with -Werror 数据库")
    agent.add_step(LONG)
    assert "test_case_1000" not in climb_to_checkpoint(server, agent, provider, "s").text


def test_the_command_finds_a_folded_line_and_reads_around_it(server, provider):
    fold_the_long_result(server, provider)

    found = ctxweb("recall", "--session", "s", "test_case_1000").stdout
    assert "999- test_case_0999 passed\n1000: test_case_1000 passed\n1001- " in found
    assert handles_in(found)[0] == HANDLE and "--lines A-B" in found
    around = ctxweb("recall", "--session", "s", HANDLE, "--lines", "1500-1501").stdout
    assert around.endswith("\n1500: test_case_1500 passed\n1501: test_case_1501 passed\n")
    assert "数据库" in ctxweb("recall", "--session", "s", "-Werror", LC_ALL="C").stdout


def test_the_command_in_a_pruning_marker_prints_the_whole_original(transactional_db):
    session_with("s", LONG)
    command = re.search(r"run: ctxweb (.*)\]", prune.prune(LONG, prune.LIMIT, "s"))[1]
    assert ctxweb(*command.split()).stdout == LONG


def test_an_unknown_session_is_one_line(transactional_db):
    result = ctxweb("recall", "--session", "absent", "anything")
    assert result.returncode == 1
    assert result.stderr.splitlines() == [result.stderr.strip()] and "'absent'" in result.stderr


def test_an_mcp_client_reaches_its_own_session_and_no_other(server, provider):
    other = server.agent(session="other")
    other.add_step("a foreign secret")
    other.send()
    command, *arguments = [*CTXWEB, "mcp", "--session", "s"]
    recall = StdioServerParameters(command=command, args=arguments, env=environment())

    async def talk():
        async with Client(recall, read_timeout_seconds=60) as client:

            async def call(tool, **arguments):
                result = await client.call_tool(tool, arguments)
                return result.is_error, result.content[0].text

            offered = (await client.list_tools()).tools
            assert [tool.name for tool in offered] == ["recall_search", "recall_read"]
            failed, text = await call("recall_search", query="test_case_1000")
            assert failed and "nothing of this conversation yet" in text

            pool.submit(fold_the_long_result, server, provider).result()
            failed, text = await call("recall_search", query="test_case_1000")
            assert not failed and "1000: test_case_1000 passed" in text
            _, text = await call("recall_read", handle=handles_in(text)[0], lines="1999-")
            assert text.endswith("\n1999: test_case_1999 passed\n2000: test_case_2000 passed")

            assert "Nothing matches" in (await call("recall_search", query="secret"))[1]
            failed, text = await call("recall_read", handle=prune.handle_of("a foreign secret"))
            assert failed and "no text with that handle" in text

    with ThreadPoolExecutor(2) as pool:  # a browser test may have left a loop on this thread
        pool.submit(asyncio.run, talk()).result()


def test_a_call_that_overtakes_the_record_of_its_step_waits_for_it(transactional_db, monkeypatch):
    resumed = session_with("s", "the toll is salt")
    monkeypatch.setattr(which_session.time, "sleep", lambda _: resumed.aliases.create(name="run-2"))

    assert which_session.of_run("run-2") == resumed


def test_a_connected_agents_tools_stay_in_its_workspace(transactional_db, tmp_path):
    session_with("first", "the toll is salt", thread="own-1", workspace=str(tmp_path))
    session_with("second", "the toll is wool", thread="own-2", workspace=str(tmp_path))
    session_with("foreign", "the toll is gold", workspace="/elsewhere")
    command, *arguments = [*CTXWEB, "mcp"]
    codex = {"threadId": "own-2"}
    calls = [("", None), ("second", None), ("", codex), ("foreign", None), ("foreign", codex)]

    async def talk():
        recall = StdioServerParameters(
            command=command, args=arguments, env=environment(), cwd=tmp_path
        )
        async with Client(recall, read_timeout_seconds=60) as client:
            return [
                (await client.call_tool("recall_search", {"query": "toll", "session": s}, meta=m))
                .content[0]
                .text
                for s, m in calls
            ]

    with ThreadPoolExecutor(1) as pool:
        unnamed, named, by_thread, *foreign = pool.submit(asyncio.run, talk()).result()

    assert "needs `session`" in unnamed and "toll" not in unnamed
    assert named == by_thread and "wool" in named and "salt" not in named
    assert all(answer.endswith("this workspace has no session foreign") for answer in foreign)


def test_the_mcp_server_starts_on_a_damaged_database_and_each_call_says_so(tmp_path):
    (tmp_path / "ctxweb.sqlite3").write_text("not a database " * 100)
    command, *arguments = [*CTXWEB, "mcp"]
    env = environment(CTXWEB_HOME=tmp_path, CTXWEB_DATABASE_URL="")

    async def ask():
        recall = StdioServerParameters(command=command, args=arguments, env=env)
        async with Client(recall, read_timeout_seconds=60) as client:
            return await client.call_tool("recall_search", {"query": "toll"})

    with ThreadPoolExecutor(1) as pool:
        answer = pool.submit(asyncio.run, ask()).result()

    assert answer.is_error and "not a database" in answer.content[0].text


def test_a_call_that_names_no_session_is_taken_for_the_only_one_at_work_in_the_folder(
    db, monkeypatch
):
    def active(name, minutes_ago, workspace="/", **fields):
        at = timezone.now() - timedelta(minutes=minutes_ago)
        return session_with(name, workspace=workspace, active_at=at, **fields)

    active("cleared", 30)
    waiting = active("waiting", 20)
    active("delegate", 0.5, parent=waiting, subagent=True)
    active("elsewhere", 0, "/there")
    monkeypatch.chdir("/")
    assert which_session.of_connected("", "") == (waiting, waiting)

    beside = active("beside", 1)
    with pytest.raises(Refused, match="needs `session`"):
        which_session.of_connected("", "")

    add(beside, "{}", line="reply", role="assistant", kind="call", name="ctxweb_recall_search")
    assert which_session.of_connected("", "") == (beside, beside)


def test_a_hit_on_a_call_leads_to_its_own_result(db):
    session = session_with("s")
    for path, text in (("a.py", "first file"), ("b.py", "second file")):
        add(session, f"cat {path}", kind="call", call_id="call_0")  # numbered afresh in each step
        add(session, text, call_id="call_0")
    recall = recall_of(session)

    call, result = handles_in(recall.search("a.py"))

    assert recall.read(result).endswith("1: first file")
    assert f"its call is handle {call}" in recall.read(result)
    assert recall.read(handles_in(recall.search("b.py"))[1]).endswith("1: second file")


def test_the_agents_own_id_works_wherever_an_id_is_asked_for(server):
    agent = server.agent("messages", session="run-1", opening="the toll is salt")
    agent.headers |= {"user-agent": "claude-cli/2.1", "x-claude-code-session-id": "its-own"}
    agent.step()

    assert server.state("its-own")["id"] == "run-1"
    assert "the toll is salt" in server.text("/sessions/its-own")
    assert server.get("/api/context-trim/status", sessionId="its-own").json()["locked"]
    assert "the toll is salt" in ctxweb("recall", "--session", "its-own", "toll").stdout


def test_the_tools_follow_the_agent_into_a_new_thread(db):
    first = session_with("s", given_id="s", thread="one")
    session_with("helper", given_id="s", thread="one.sub", parent=first, subagent=True)
    assert which_session.of_run("s") == first
    cleared = session_with("two", given_id="s", thread="two")
    session_with("other", given_id="other", thread="three")
    assert which_session.of_run("s") == cleared


def test_a_session_reads_its_subagents_but_not_its_parent(db):
    parent = session_with("parent", "needle of the parent")
    child = session_with("child", "needle of the child", parent=parent, subagent=True)
    answer = recall_of(parent).search("needle")
    assert answer.index("of the parent") < answer.index("in subagent child")
    assert "of the parent" not in recall_of(child).search("needle")


def test_what_left_the_prompt_comes_first_and_each_text_once(db):
    session = session_with("s", "needle folded", "needle kept", "needle newest", "needle folded")
    add(session, "needle rewound", line="rewound")
    add(session, "needle earlier", line="earlier")
    session.checkpoint = session.compactions.create(
        trigger="tier", law="gentle", retain_ratio=0.1, room=1, tier_pointer=0, folded=1
    )
    answer = recall_of(session).search("needle")
    assert re.findall(r"needle (\w+)", answer) == ["earlier", "folded", "newest", "kept", "rewound"]


def test_an_earlier_recall_does_not_crowd_out_the_original(db):
    session = session_with("s", "the budget of one retry")
    first = recall_of(session).search("retry budget")
    add(session, '{"query": "retry budget"}', kind="call", name="mcp__ctxweb__recall_search")
    add(session, "ctxweb recall --session s 'retry budget'", kind="call")
    add(session, first)
    assert recall_of(session).search("retry budget") == first


def test_paging_reaches_every_match_in_bounded_answers(db):
    texts = [f"needle {number} " + "hay " * 200 for number in range(40)]
    recall, seen = recall_of(session_with("s", *texts)), []
    for _ in texts:
        answer = recall.search("needle", skip=len(seen))
        seen += handles_in(answer)
        assert len(answer) < prune.LIMIT
        if f"skip={len(seen)}" not in answer:
            break
    assert sorted(seen) == sorted(map(prune.handle_of, texts))


def test_every_matching_line_of_one_text_can_be_listed(db):
    recall = recall_of(session_with("s", LONG))
    assert f"17 more lines match: search again with within={HANDLE}" in recall.search("00 passed")
    listed = recall.search_within(HANDLE, "00 passed").splitlines()[1:]
    assert listed == [f"{n}: test_case_{n:04} passed" for n in range(100, 2001, 100)]


def test_following_the_hints_reads_a_text_to_its_end(db):
    text = f"{long_result(700)}{'x' * (2 * MAX_ANSWER + 5)}y\n\nlast"
    recall, lines, wanted, column = recall_of(session_with("s", text)), {}, "", 1
    for _ in range(10):
        answer = recall.read(prune.handle_of(text), wanted, column)
        assert len(answer) < prune.LIMIT
        for number, piece in re.findall(r"^(\d+): (.*)$", answer, re.MULTILINE):
            lines[number] = lines.get(number, "") + piece
        if not (hint := re.search(r"lines=([\d-]+)(?: column=(\d+))?\)$", answer)):
            break
        wanted, column = hint[1], int(hint[2] or 1)
    assert "\n".join(lines.values()) == text


@pytest.mark.parametrize("wanted", ["7-8", " 7 – 8 ", "7:8", "7,8", "7..8"])
def test_a_range_as_models_write_it(db, wanted):
    answer = recall_of(session_with("s", LONG)).read(f"handle {HANDLE.upper()},", wanted)
    assert answer.splitlines()[1:] == ["7: test_case_0007 passed", "8: test_case_0008 passed"]


@pytest.mark.parametrize("wanted", ["middle", "9-3", "2001", "9" * 5000], ids=len)
def test_a_bad_range_is_explained(db, wanted):
    with pytest.raises(Refused, match="range"):
        recall_of(session_with("s", LONG)).read(HANDLE, wanted)
