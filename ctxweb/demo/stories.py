"""The demo's conversations: the steps that each agent takes, and the summaries of them."""

from collections.abc import Iterator
from importlib.resources import files

import msgspec.yaml
from msgspec import Struct

from ctxweb.demo.outputs import Repository

CALLERS_CHECKED = 8  # after each fix: most steps of real work are small ones


class Chapter(Struct, frozen=True):
    file: str
    function: str
    old: str
    new: str
    error: str
    finding: str
    ask: str = ""  # what the person types before it


class Story(Struct, frozen=True):
    id: str
    agent: str
    model: str
    package: str
    nouns: list[str]
    goal: str
    concepts: list[str]
    chapters: list[Chapter]
    parent: str = ""
    source: str = ""  # the story that is handed over to it, once that is over
    off: list[str] = []  # what its workspace's gate hides
    forced_off: list[str] = []  # what a forced change hides, once its story is over

    @property
    def workspace(self) -> str:
        return f"/demo/{self.package}"

    def path_of(self, chapter: Chapter) -> str:
        return f"{self.package}/{chapter.file}"


class Script(Struct, frozen=True):
    stories: list[Story]


class Step(Struct, frozen=True):
    """One answer of the model, with what the person typed before it and what its call gives."""

    said: str = ""
    tool: str = ""
    arguments: dict[str, str] = {}
    result: str = ""
    ask: str = ""


SCRIPT = msgspec.yaml.decode((files("ctxweb.demo") / "script.yaml").read_bytes(), type=Script)


def steps_of(story: Story) -> Iterator[Step]:
    for chapter, following in zip(story.chapters, [*story.chapters[1:], None], strict=True):
        yield from fix(story, chapter)
        if following is None or following.ask:
            yield Step(f"{chapter.finding} The whole suite passes.")


def fix(story: Story, chapter: Chapter) -> Iterator[Step]:
    repository = Repository(story.package, story.nouns, seed=chapter.function)
    path, function = story.path_of(chapter), chapter.function
    tests = f"tests/test_{chapter.file.replace('/', '_')}"

    def shell(said: str, command: str, result: str) -> Step:
        return Step(said, "Bash", {"command": command}, result)

    yield Step(
        f"I'll look at `{function}` and its callers.",
        "Grep",
        {"pattern": function, "path": story.package},
        repository.callers(function, path),
        ask=chapter.ask,
    )
    yield Step("", "Read", {"file_path": path}, repository.module(function, chapter.old))
    yield shell("", f"git log --stat -- {path}", repository.history(path))
    yield Step("Now its tests.", "Read", {"file_path": tests}, repository.tests(function))
    failing = repository.test_run(f"{tests}::test_{function}", path, chapter.error)
    yield shell("Let me reproduce the fault before I change anything.", "pytest -v", failing)
    change = {"file_path": path, "old_string": chapter.old, "new_string": chapter.new}
    yield Step(f"That is the cause: `{chapter.error}`.", "Edit", change, f"Updated {path}.")
    yield shell("", f"ruff check {path} && mypy {path}", "All checks passed!\nSuccess: no issues")
    for noun in story.nouns[:CALLERS_CHECKED]:
        caller = f"{story.package}/{noun}s.py"
        lines = {"file_path": caller, "offset": "1", "limit": "30"}
        yield Step("", "Read", lines, repository.excerpt())
        yield shell("", f"pytest -q tests/test_{noun}s.py", repository.passing_run())
    yield shell("", "pytest -q", repository.passing_run())


def watch_ci(story: Story, number: int) -> Step:
    """A small step for after the story, since a change on the dashboard waits for a request."""
    ask = "" if number else "Push it, and tell me when the nightly build has finished."
    status = f"nightly ({story.package}): running, {number + 1} of 400 jobs done"
    return Step("", "Bash", {"command": "./ci status --wait 10"}, status, ask=ask)


def summary_of(story: Story, source: str, notes: bool) -> str:
    """What a model might write of the part of a story that `source` holds."""
    reached = [at for at, chapter in enumerate(story.chapters) if chapter.function in source]
    *done, current = story.chapters[: max(reached, default=0) + 1]
    sections = {
        "Primary Request and Intent": [story.goal],
        "Key Technical Concepts": story.concepts,
        "Files and Code": [
            f"`{story.path_of(each)}`: `{each.function}` now has `{each.new}`." for each in done
        ],
        "Errors and Fixes": [f"`{each.error}`. {each.finding}" for each in done],
        "Pending Jobs": [f"Finish `{story.path_of(current)}`, then run the whole suite."],
        "Current Work": [f"`{current.function}`, whose suspect line is `{current.old}`."],
        "Next Step": [f"Confirm the fault in `{current.function}` with `pytest -v`, and mend it."],
        "Critical Context": ["Nothing is committed yet. `ruff` and `mypy` pass on each edit."],
    }
    if notes:
        sections["Problem-Solving Notes"] = ["Each fault was reproduced by a test before its fix."]
    body = "\n\n".join(
        f"## {name}\n" + ("\n".join(f"- {line}" for line in lines) or "(none)")
        for name, lines in sections.items()
    )
    return f"<summary>\n{body}\n</summary>"
