"""What the calls of Gemini CLI, Qwen Code, Cline and Crush did, told from their results."""

import json

import pytest

from ctxweb import agents
from ctxweb.agents.effects import Disturbed, Edited, Listed, Loaded, Read, Replaced, Told, Wrote
from ctxweb.agents.file_tools import Use

FILE = {"file_path": "/a.py"}
CHANGE = FILE | {"old_string": "x", "new_string": "y"}
TEXT = "1: x\n    y\n"
WHOLE = Read("/a.py", TEXT, 1, True)
UNCLEAR = Disturbed("an edit whose result did not say that it worked", "/a.py")
NOT_FOUND = Disturbed("something unseen: an edit did not find its text", "/a.py")
SECOND_LINE = Read("/a.py", "    y\n", 2, False)


def outcomes(*results):
    return json.dumps([{"result": each or "", "success": bool(each)} for each in results])


CASES = {
    "gemini": [
        ("read_file", FILE, f"{TEXT}\n\n--- Newly Discovered Project Context ---\nRow.", WHOLE),
        (
            "read_file",
            FILE | {"start_line": 2},
            "\nIMPORTANT: The file content has been truncated.\nStatus: Showing lines 2-2 of 3.\n"
            "Action: Read on.\n\n--- FILE CONTENT (truncated) ---\n    y",
            SECOND_LINE,
        ),
        ("read_file", FILE, "File not found: /a.py", Replaced("/a.py")),
        (
            "run_shell_command",
            {"command": "cat /a.py"},
            f"<untrusted_context>\nOutput: {TEXT}Process Group PGID: 7\n</untrusted_context>",
            WHOLE,
        ),
        (
            "replace",
            CHANGE | {"allow_multiple": True},
            "Successfully changed.",
            Edited("/a.py", "x", "y", True),
        ),
        ("replace", CHANGE, "Failed to edit, 0 occurrences found.", NOT_FOUND),
        ("write_todos", {"todos": [{"description": "Row"}]}, "Ok.", Listed((("pending", "Row"),))),
        ("activate_skill", {"name": "knots"}, "Tie.", Loaded("knots", "Tie.")),
        ("exit_plan_mode", {}, "Plan rejected. User feedback: No.\n\nRevise it.", Told("No.")),
    ],
    "qwen": [
        ("read_file", FILE | {"offset": 1}, "Showing lines 2-2 of 3.\n\n---\n\n    y", SECOND_LINE),
        (
            "run_shell_command",
            {"command": "cat /a.py"},
            f"Command: cat /a.py\nDirectory: (root)\nOutput: {TEXT}Error: (none)\nExit Code: 0",
            WHOLE,
        ),
        (
            "run_shell_command",
            {"command": "cat /a.py"},
            "Output: None.\nError: (none)\nExit Code: 1",
        ),
        ("edit", CHANGE, "The file: /a.py has been updated.", Edited("/a.py", "x", "y")),
        ("edit", CHANGE, "File /a.py has not been read in this session.", UNCLEAR),
        ("ask_user_question", {}, "Salt.", Told("Salt.")),
    ],
    "cline": [
        (
            "read_files",
            {
                "files": [
                    {"path": "/gone.py"},
                    {"path": "/a.py"},
                    {"path": "/a.py", "start_line": 2},
                ]
            },
            outcomes(None, "1 | 1: x\n2 |     y", "2 |     y"),
            *(WHOLE, SECOND_LINE),
        ),
        ("read_files", {"files": [{"path": "/a.py"}]}, outcomes("[outdated - see the latest]")),
        ("run_commands", {"commands": ["pwd", "cat /a.py"]}, outcomes("/\n", TEXT), WHOLE),
        ("editor", {"path": "/a.py", "new_text": "x"}, outcomes("Made."), Wrote("/a.py", "x")),
        (
            "editor",
            {"path": "/a.py", "old_text": "x", "new_text": ""},
            outcomes("Ok."),
            Edited("/a.py", "x", ""),
        ),
        ("editor", {"path": "/a.py", "old_text": "x", "new_text": "y"}, outcomes(None)),
        (
            "editor",
            {"path": "/a.py", "new_text": "x", "insert_line": 2},
            outcomes("Inserted."),
            Replaced("/a.py"),
        ),
        ("skills", {"skill": "knots"}, "Tie.", Loaded("knots", "Tie.")),
        ("ask_question", {}, "Salt.", Told("Salt.")),
    ],
    "crush": [
        ("view", FILE, "<file>\n     1|1: x\n     2|    y\n</file>\n", WHOLE),
        ("bash", {"command": "cat /a.py"}, f"{TEXT}\n\n<cwd>/</cwd>", WHOLE),
        ("edit", CHANGE, "<result>\nReplaced.\n</result>", Edited("/a.py", "x", "y")),
        ("edit", CHANGE, "old_string not found in file.", UNCLEAR),
        (
            "todos",
            {"todos": [{"content": "Row", "status": "done"}]},
            "Ok.",
            Listed((("done", "Row"),)),
        ),
    ],
}


@pytest.mark.parametrize(
    ("agent", "case"), [(a, each) for a, cases in CASES.items() for each in cases]
)
def test_a_call_is_understood(agent, case):
    tool, arguments, result, *effects = case
    found = agents.named(agent).toolkit.effects_of(Use(tool, arguments, result))
    assert [each for each in found if not (isinstance(each, Read) and not each.text)] == effects
