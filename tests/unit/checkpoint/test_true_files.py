"""A working file is true, or marked, or left out."""

import random
import subprocess

import pytest

from ctxweb.core.messages import FAILED
from ctxweb.protocols import PROTOCOLS
from tests.unit.checkpoint.building import checkpoint, failed, files_in, numbered, reminder
from tests.unit.policy.play import called, typed

PATH = "/srv/src/tolls.py"
LINES = [f"def toll_{n}(barge): return barge.weight * {n}" for n in range(1, 13)]
TEXT = "\n".join(LINES)
OLD, NEW = LINES[4], "def toll_5(barge): return FLAT_RATE"
EDIT = {"file_path": PATH, "old_string": OLD, "new_string": NEW}
UPDATED = f"The file {PATH} has been updated successfully."
NOTE = f"Note: {PATH} changed on disk since you last read it. The changes:\n{numbered(NEW, 5)}"


def read(text=TEXT, path=PATH, **part):
    return called("Read", {"file_path": path, **part}, numbered(text, part.get("offset", 1)))


def bash(command, output="(Bash completed with no output)"):
    return called("Bash", {"command": command}, output)


def fate(text, path=PATH):
    if path not in files_in(text):
        return (
            "named" if path in text.partition("## Working Files")[2].split("\n## ")[0] else "gone"
        )
    facts, shown = files_in(text)[path]
    assert shown == TEXT and facts.startswith("whole")
    return "marked" if "changed" in facts else "unmarked"


COMMANDS = {
    "marked": [
        *("git apply fix.patch", "git checkout release-1.x", "make lint", "./ls", "git stash"),
        *("ls && ruff format .", "ls $(make)", "for f in *; do tidy $f; done", "rm src/*.py"),
        *("find . -name '*.py' -exec black {} +", "ls | xargs black", "echo 'unclosed"),
        *("sort -o src/tolls.py a", "sed -n 'w src/tolls.py' a", "echo x >> src/tolls.py"),
        *('git commit -m "tidy; rm src/tolls.py later"', "git checkout -b mine release-1.x"),
        *("cp -r old/. src", "echo x > $OUT", "python - <<EOF\nrm src/tolls.py\nEOF"),
    ],
    "unmarked": [
        *("git status", "ls -la src", "git -C /srv log --oneline | head -3", "git checkout -b x"),
        *("grep -rn 'a; rm src/tolls.py' . 2>/dev/null", "find . -name '*.py' | xargs grep toll"),
        *("find . -exec grep -l x {} \\;", "sed -i 's/a/b/' other.py", "ls > list.txt", "rm a.py"),
        *("cp src/tolls.py /tmp/", "cat > notes.md <<'EOF'\nrm src/tolls.py\nEOF", "rm tolls.py"),
    ],
    "named": [
        *("sed -i 's/barge/boat/' src/tolls.py", "python make.py > src/tolls.py"),
        *("git checkout HEAD~ -- src/tolls.py", "cp old/tolls.py src/", "ls | tee src/tolls.py"),
        *("cd src && mv new.py tolls.py", "test -f a && rm src/tolls.py; ls"),
        "cat > src/tolls.py <<EOF\nrate = $RATE\nEOF",
    ],
    "gone": ["rm src/tolls.py", "cd src; git rm -q tolls.py", "rm -rf src", "mv src lib"],
}


@pytest.mark.parametrize(("expected", "command"), [(k, c) for k in COMMANDS for c in COMMANDS[k]])
def test_only_a_command_known_to_change_nothing_leaves_a_file_unmarked(expected, command):
    assert fate(checkpoint(*read(), *bash(command))) == expected


@pytest.mark.parametrize(
    ("tool", "expected"),
    [
        *((each, "marked") for each in ("Agent", "mcp__ide__format", "find_and_fix", "TaskOutput")),
        *((each, "unmarked") for each in ("Grep", "Glob", "WebFetch", "mcp__wiki__get_page")),
    ],
)
def test_so_it_is_with_a_tool(tool, expected):
    assert fate(checkpoint(*read(), *called(tool, {"prompt": "Tolls."}))) == expected


def test_a_mark_names_its_cause_and_a_later_read_takes_it_off():
    marked = [*read(), *bash("git apply fix.patch"), *bash("make lint")]

    assert "by `git apply fix.patch` or `make lint`" in files_in(checkpoint(*marked))[PATH][0]
    assert fate(checkpoint(*marked, *read())) == "unmarked"


def test_a_command_that_the_person_ran_marks_a_file_too():
    assert fate(checkpoint(*read(), typed("<bash-input>git pull</bash-input>"))) == "marked"


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (failed("Edit", EDIT, "Rates are frozen."), "unmarked"),
        (failed("Edit", EDIT, "Updated rates are frozen."), "unmarked"),
        (called("Edit", EDIT, "Rates are frozen."), "marked"),
        (called("Edit", EDIT, "The rates must not be edited."), "marked"),
        (called("Edit", EDIT, f"{UPDATED} The user modified your proposed changes."), "named"),
        (failed("Edit", EDIT, "File has been modified since read."), "named"),
        (failed("Edit", EDIT, "String to replace not found in file."), "marked"),
        (called("mcp__hub__create_file", {"path": PATH, "content": NEW}, "Created."), "named"),
    ],
)
def test_an_edit_counts_only_if_it_was_made_as_asked(step, expected):
    text = checkpoint(*read(), *step)

    assert fate(text) == expected and "FLAT_RATE" not in text


@pytest.mark.parametrize(
    ("protocol", "item"),
    [
        ("messages", {"content": [{"type": "tool_result", "tool_use_id": "1", "is_error": True}]}),
        ("responses", {"type": "apply_patch_call_output", "call_id": "1", "status": "failed"}),
        ("gemini", {"parts": [{"functionResponse": {"name": "a", "response": {"error": "No."}}}]}),
    ],
)
def test_each_protocols_flag_for_a_failed_call_is_read(protocol, item):
    assert PROTOCOLS[protocol].read({"role": "user"} | item).parts[0].name == FAILED


def test_a_blocked_edit_is_not_listed_as_made():
    text = checkpoint(*read(), *failed("Edit", EDIT, "Rates are frozen."))

    assert "Files edited" not in text
    assert f"- Edit: {PATH} (failed) → Rates are frozen." in text


@pytest.mark.parametrize(
    ("step", "is_marked"),
    [
        ([reminder(NOTE)], False),
        (called("Read", {"file_path": "/a"}, f"1\ta\n\n{reminder(NOTE).parts[0].text}"), False),
        (bash("ls", f"src\n\n{reminder(NOTE).parts[0].text}"), True),  # which could imitate it
    ],
)
def test_the_agents_note_on_a_changed_file_replaces_its_text(step, is_marked):
    facts, shown = files_in(checkpoint(*read(), *step))[PATH]

    assert shown == f"⋮ 5\n{NEW}" and ("changed" in facts) == is_marked


@pytest.mark.parametrize(
    ("later", "shown"),
    [
        (read(f"{LINES[3]}\n{NEW}", offset=4, limit=2), f"⋮ 4\n{LINES[3]}\n{NEW}"),
        (read(LINES[3], offset=4, limit=9), f"⋮ 4\n{LINES[3]}"),
        (bash("tail -1 src/tolls.py", NEW), f"⋮\n{NEW}"),
        (called("Edit", EDIT | {"old_string": "new here"}, UPDATED), f"⋮\n{NEW}"),
    ],
)
def test_what_disagrees_with_the_known_text_puts_an_end_to_it(later, shown):
    assert files_in(checkpoint(*read(), *later))[PATH][1] == shown


@pytest.mark.parametrize(
    ("agent", "expected"),
    [
        ("claude", {"Makefile.inc": "TOP = 1", "docs/Makefile.inc": "DOCS = 1"}),
        ("other", {"Makefile.inc": "TOP = 1", "docs/Makefile.inc": "DOCS = 1"}),
        ("pi", {"Makefile.inc": "DOCS = 1"}),
    ],
)
def test_a_lasting_shells_folder_is_followed(agent, expected):
    steps = [*bash("cat Makefile.inc", "TOP = 1"), *bash("cd docs")]
    text = checkpoint(*steps, *bash("cat Makefile.inc", "DOCS = 1"), agent=agent)

    assert {path: shown for path, (_, shown) in files_in(text).items()} == expected


@pytest.mark.parametrize(
    "step",
    [
        bash("cd /tmp", "Shell cwd was reset to /srv"),
        bash("(cd docs && ls)"),
        failed("Bash", {"command": "cd docs"}, "Exit code 1"),
    ],
)
def test_a_shell_that_stayed_or_was_put_back_is_still_at_the_top(step):
    assert list(files_in(checkpoint(*step, *bash("cat a.py", "A = 1")))) == ["a.py"]


@pytest.mark.parametrize("directory", ["/srv", ""])
def test_paths_are_not_joined_by_their_ending(directory):
    steps = [*bash("cat src/a.py", "A = 1"), *read("A = 2", "/other-worktree/src/a.py")]
    shown = files_in(checkpoint(*steps, directory=directory))

    assert (shown["src/a.py"][1], shown["/other-worktree/src/a.py"][1]) == ("A = 1", "A = 2")


def test_without_a_working_directory_a_change_to_a_namesake_is_a_doubt():
    steps = [*bash("cat src/tolls.py", TEXT), *called("Edit", EDIT, UPDATED)]

    assert fate(checkpoint(*steps, directory=""), "src/tolls.py") == "marked"
    assert files_in(checkpoint(*steps))[PATH][1] == TEXT.replace(OLD, NEW)


@pytest.mark.parametrize(
    ("agent", "step"),
    [
        ("opencode", bash("cat conf/app.py", "cat: conf/app.py: Permission denied\n")),
        ("opencode", bash("sed -n 1,9p a.py", "sed: can't read a.py: Input/output error\n")),
        ("opencode", bash("cat a.py", "(no output)")),
        ("claude", bash("cat a.py 2>/dev/null || echo none", "none")),
        ("claude", bash("cat a.py", "<persisted-output>\nOutput too large.\n\nPreview:\na\n")),
        ("claude", failed("Bash", {"command": "cat a.py"}, "Reading is frozen.\nAsk.")),
        ("claude", called("Read", {"file_path": PATH}, reminder("Warning: offset").parts[0].text)),
        ("dsh", bash("cat a.py", "[stderr]\nnone\n[exit code: 1]")),
        ("codex", bash("cat a.py", "Process exited with code 1\nOutput:\nnone\n")),
        ("codex", bash("cat a.py", "Process running with session ID 3\nOutput:\nA = 1\n")),
        ("pi", bash("cat a.py", "B = 2\n\n[Showing lines 9-9 of 9. Full output: /tmp/a]")),
        ("pi", called("read", {"path": "a.py"}, "Offset 99 is beyond end of file (3 lines)")),
        ("codex", bash("cat a.py", "aborted by user after 1.2s")),
        ("opencode", bash("cat a.py", "[Old tool result content cleared]")),
        ("opencode", bash("cat a.py", "The user has specified a rule which prevents this.")),
        ("claude", called("mcp__ssh__exec", {"command": "cat /srv/a.py"}, "A = 1")),
        ("gemini", called("read_file", {"path": "a.py"}, "<tool_output_masked>\nA = 1\n...")),
        ("pi", called("read", {"path": "a.png"}, "Read image file [image/png]\n[Image: 9x9]")),
        ("other", called("read", {"path": "a.py"}, '{"content": "A = 1"}')),
        ("other", called("read", {"path": "a.py"}, "A = 1\n[9 lines omitted]\nB = 2\n")),
        ("other", bash("cat a.py", "<returncode>0</returncode>\n<output>\nA = 1\n</output>")),
    ],
)
def test_what_is_said_about_a_file_is_not_its_text(agent, step):
    assert files_in(checkpoint(*step, agent=agent)) == {}


@pytest.mark.parametrize(
    ("agent", "text"), [("pi", "1: one\n2: two"), ("other", "200: fine\n404: missing")]
)
def test_keys_that_are_numbers_stay(agent, text):
    steps = called("read", {"path": "codes.yml"}, f"{text}\n")

    assert files_in(checkpoint(*steps, agent=agent))["codes.yml"][1] == text


def test_a_read_that_was_cut_short_is_not_whole():
    result = "<content>\n1: a = 1\n\n(Output capped. Use offset=2 to continue.)\n</content>"
    steps = [*called("read", {"filePath": "a.py"}, result), *bash("head -3 b.py", "b = 1\nc = 2")]
    shown = files_in(checkpoint(*steps, agent="opencode"))

    assert [facts[:7] for facts, _ in shown.values()] == ["in part"] * 2


@pytest.mark.parametrize(
    "step",
    [
        called("Bash", {"command": "cd docs && ls", "run_in_background": True}, "ID: b1"),
        bash("cd docs && sleep 9 &"),
        called("mcp__ssh__exec", {"command": "cd docs"}, ""),
    ],
)
def test_a_job_in_the_background_or_on_a_server_does_not_move_the_shell(step):
    assert list(files_in(checkpoint(*step, *bash("cat a.py", "A = 1")))) == ["a.py"]


def test_the_remark_that_the_shell_was_put_back_is_no_part_of_a_file():
    step = bash("cd /opt && cat a.py", "A = 1\nShell cwd was reset to /srv")

    assert files_in(checkpoint(*step))["/opt/a.py"][1] == "A = 1"


@pytest.mark.parametrize("key", ["workdir", "working_dir", "working_directory", "cwd"])
def test_a_command_runs_in_the_folder_that_its_call_names(key):
    step = called("bash", {"command": "cat a.py", key: "docs"}, "A = 1\n")

    assert list(files_in(checkpoint(*step, agent="other"))) == ["docs/a.py"]


def script(code, printed):
    return called("exec", code, f"Script completed\nWall time 0.1 seconds\nOutput:\n{printed}")


PATCH = f"`*** Begin Patch\n*** Update File: {PATH}\n@@\n-{OLD}\n+{NEW}\n*** End Patch`"
HOOK = f"PostToolUse:Edit hook additional context: PostToolUse hook modified {PATH} after your edit"
EMPTIED = "<system-reminder>Warning: the file exists but the contents are empty.</system-reminder>"
OVERWRITE = f"cat > {PATH} <<'EOF'\n{NEW}\nEOF"
IN_A_VARIABLE = "text(await tools.exec_command({cmd: 'sed -i s/a/b/ tolls.py', workdir: dir}))"


@pytest.mark.parametrize(
    ("agent", "step", "expected"),
    [
        ("claude", [reminder(HOOK)], "marked"),
        ("claude", failed("Read", {"file_path": PATH}, "File does not exist."), "named"),
        ("claude", failed("Read", {"file_path": PATH}, "Reading is frozen."), "unmarked"),
        ("claude", called("Read", {"file_path": PATH}, EMPTIED), "named"),
        ("pi", bash(f"cat {PATH}", f"cat: {PATH}: No such file or directory\n"), "named"),
        ("other", called("fix_diagnostics", {}), "marked"),
        ("claude", bash("cd no; sed -i s/a/b/ src/tolls.py", "sh: cd: no: No such dir"), "marked"),
        ("claude", bash("sed -i s/a/b/ src/Tolls.py"), "marked"),  # one file on macOS and Windows
        ("codex", bash(r"echo x > src\tolls.py", ""), "marked"),
        ("codex", script(IN_A_VARIABLE, ""), "marked"),
        ("codex", script(f"try {{ await tools.apply_patch({PATCH}) }} catch {{}}", ""), "marked"),
        ("codex", script(f"if (old) await tools.apply_patch({PATCH})", ""), "marked"),
        ("codex", bash(OVERWRITE, "exec command rejected by user"), "named"),
        ("pi", bash(OVERWRITE, "Rates are frozen."), "named"),
        ("other", called("edit_file", {"path": PATH, "content": f"...\n{NEW}"}), "named"),
        ("other", called("shell_call", {"commands": ["ls", "pwd"]}), "unmarked"),
        ("gemini", called("update_topic", {"title": "Tolls"}), "unmarked"),
        ("claude", bash("python3 --version && command -v ruff && env | sort"), "unmarked"),
    ],
)
def test_what_other_agents_and_systems_do_to_a_file(agent, step, expected):
    text = checkpoint(*bash(f"cat {PATH}", f"{TEXT}\n"), *step, agent=agent)

    assert fate(text) == expected and "FLAT_RATE" not in "".join(files_in(text).get(PATH, ""))


@pytest.mark.parametrize(
    "line", [".a { background: red }", ".output", "publish: build", "hash: 5", "error.log"]
)
def test_an_ordinary_line_is_not_taken_for_a_complaint(line):
    text = f"{line}\nlast = 1"

    assert files_in(checkpoint(*bash("cat a.txt", text)))["a.txt"][1] == text


@pytest.mark.parametrize(
    "part", [{"limit": "2"}, {"offset": -2}, {"lines": "4-5"}, {"n_lines": 2}, {"head": 2}]
)
def test_a_read_with_a_number_that_is_not_understood_is_not_whole(part):
    step = called("read_file", {"path": "a.py", **part}, "a = 1\nb = 2\n")

    assert files_in(checkpoint(*step, agent="other"))["a.py"][0].startswith("in part")


def test_a_files_name_does_not_say_that_it_goes_on():
    path = "/srv/partials/offset.py"
    step = called("read", {"filePath": path}, f"<path>{path}</path>\n1: a = 1\n(End of file)")

    assert files_in(checkpoint(*step, agent="opencode"))[path][0].startswith("whole")


def test_windows_line_ends_give_the_same_text():
    edit = {"path": PATH, "oldText": f"{OLD}\n{LINES[5]}", "newText": f"{NEW}\n{LINES[5]}"}

    def shown(text):
        steps = [*called("read", {"path": PATH}, text), *called("edit", edit, UPDATED)]
        return files_in(checkpoint(*steps, agent="pi"))

    assert shown(TEXT.replace("\n", "\r\n")) == shown(TEXT) != {}


def test_both_ends_of_an_output_without_its_middle_are_kept():
    header = "Exit code: 0\nOutput:\nWarning: truncated output\nTotal output lines: 9\n\n"
    output = f"{header}first = 1\nsec…9 tokens truncated…= 8\nlast = 9\n"
    shown = files_in(checkpoint(*bash("cat a.py", output), agent="codex"))

    assert shown["a.py"][1] == "⋮ 1\nfirst = 1\n⋮\nlast = 9"


class Workshop:
    """An agent at random, whose calls are carried out on a real folder."""

    NAMES = ("a.py", "b.py", "docs/a.py")

    def __init__(self, top, rng):
        self.top, self.folder, self.rng = top, top, rng
        (top / "docs").mkdir(parents=True)
        for name in self.NAMES:
            (top / name).write_text(self.lines(14))

    def lines(self, count):
        forms = ("", "}", "    return total", "rate_{} = barge.weight", "toll_{} = 2")
        chosen = self.rng.choices(forms, [1, 1, 1, 4, 4], k=count)
        return "".join(f"{each}\n".replace("{}", str(self.rng.randrange(10**4))) for each in chosen)

    def step(self):
        path = self.top / self.rng.choice(self.NAMES)
        moves = [self.read, self.edit, self.shell] if path.exists() else [self.write]
        return self.rng.choices(moves, [3, 4, 3][: len(moves)])[0](path)

    def read(self, path):
        part = self.rng.choice([{}, {"offset": self.rng.randint(1, 12), "limit": 5}])
        lines = path.read_text().splitlines(True)[part.get("offset", 1) - 1 :][: part.get("limit")]
        return read("".join(lines), str(path), **part)

    def write(self, path):
        path.write_text(text := self.lines(9))
        return called("Write", {"file_path": str(path), "content": text}, "File created.")

    def edit(self, path):
        text, everywhere = path.read_text(), self.rng.random() < 0.2
        start = self.rng.randrange(len(text) + 1)
        old = text[start : start + self.rng.randint(1, 9 if everywhere else 70)]
        new = self.lines(self.rng.randrange(3))[: self.rng.choice([None, -1])]
        edit = {"file_path": str(path), "old_string": old, "new_string": new}
        if not old or self.rng.random() < 0.2 or (text.count(old) > 1 and not everywhere):
            return failed("Edit", edit, "Rates are frozen.")
        path.write_text(text.replace(old, new))
        return called("Edit", edit | {"replace_all": everywhere}, UPDATED)

    def shell(self, path):
        one, other = (self.rng.choice([*self.NAMES, str(path)]) for _ in range(2))
        harmless = [f"cat {one}", f"sed -n 3,8p {one}", f"head -4 {one}", f"tail -n 3 {one}", "ls"]
        harmless += [f"nl -ba {one} | sed -n 2,6p", "cd docs", f"cd {self.top}", f"echo 'rm {one}'"]
        changing = [f"sed -i s/rate/fee/ {one}", f"echo x >> {one}", f"mv {one} {other}"]
        changing += [f"cat > {one} <<'EOF'\n{self.lines(6)}EOF", f"cp {one} {other}", f"rm {one}"]
        changing += [f"sh -c 'echo y > {one}'", f"(cd docs; tac a.py > c; mv c {one})", "false"]
        command = "\n".join(self.rng.choices(harmless * 3 + changing, k=self.rng.choice([1, 1, 2])))
        done = subprocess.run(
            ["bash", "-c", f"{command}\nstatus=$?; pwd >&2; exit $status"],
            cwd=self.folder,
            capture_output=True,
            text=True,
        )
        *errors, folder = done.stderr.splitlines()
        output = "\n".join([*errors, done.stdout]).lstrip("\n").rstrip()
        if done.returncode:
            return failed("Bash", {"command": command}, f"Exit code 1\n{output}")
        self.folder = folder
        return bash(command, output)


def test_every_unmarked_passage_stands_in_its_file(tmp_path):
    checked = 0
    for seed in range(16):
        workshop, history = Workshop(tmp_path / str(seed), random.Random(seed)), []
        for step in range(30):
            history += workshop.step()
            text = checkpoint(*history, directory=str(workshop.top)) if step % 3 == 2 else ""
            for path, (facts, shown) in files_in(text).items():
                if "changed" not in facts:
                    actual, checked = (workshop.top / path).read_text(), checked + 1
                    passages = [each.partition("\n")[2] for each in shown.split("⋮")[1:]]
                    assert all(each.rstrip("\n") in actual for each in passages), (seed, step)
                    assert passages or shown.strip() == actual.strip(), (seed, step)
    assert checked > 200
