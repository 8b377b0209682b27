"""How often a checkpoint would show a working file, with no mark, holding text that it has lost.

    python -m bench.true_files FOLDER_OF_CLAUDE_CODE_LOGS

Claude Code logs each file as it was before an edit. That is compared with all that ctxweb knows
of the file at that moment, as if a fold came just then and had room for everything.
"""

import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ctxweb import agents
from ctxweb.agents.effects import Outcome, located
from ctxweb.agents.toolkit import Follower
from ctxweb.checkpoint.known_files import File, Files
from ctxweb.protocols.wire import at, objects_in
from ctxweb.replay import files
from ctxweb.replay.script import Script

LIMIT = 0.007


def originals_in(log: Path) -> dict[str, tuple[str, str]]:
    """The path and the text of the file that each call was about to change."""
    return {
        str(block.get("tool_use_id")): (at(line, "toolUseResult", "filePath"), text)
        for line in files.lines_in(log)
        if (text := at(line, "toolUseResult", "originalFile"))
        for block in objects_in(at(line, "message", "content"))
    }


def about_to_change(
    script: Script, originals: dict[str, tuple[str, str]]
) -> Iterator[tuple[Files, File, str]]:
    follower = Follower(agents.named(script.agent).toolkit, script.directory)
    done: list[Outcome] = []
    for turn in script.turns:
        done = [each for each in done if each.position < turn.position]  # after a rewind
        for part in turn.message.parts:
            if not turn.is_step and part.call_id in originals:
                path, text = originals.pop(part.call_id)
                known = Files(done, script.directory)
                yield from ((known, f, text) for f in known if f.location == located("", path))
            done += follower.take(part, turn.position)


def verdict(known: Files, file: File, actual: str) -> str:
    passages = file.known.passages
    if not passages:
        return "no text"
    actual = actual.replace("\r\n", "\n")
    is_true = all(passage.text.rstrip("\n") in actual for passage in passages)
    is_true &= not file.known.whole or passages[0].text.strip() == actual.strip()
    oldest = min(line.seen for passage in passages for line in passage.lines)
    mark = "marked" if known.doubts(file, oldest) else "unmarked"
    return f"{'true' if is_true else 'untrue'}, {mark}"


def main() -> None:
    found: Counter[str] = Counter()
    for log in files.files_in(map(Path, sys.argv[1:])):
        with suppress(files.NoLog):
            originals = originals_in(log)
            for script in files.scripts_in(log):
                found.update(verdict(*each) for each in about_to_change(script, originals))
    shown = found.total() - found["no text"]
    if not shown:
        sys.exit("No log there holds a file as it was before an edit.")
    for name, count in sorted(found.items()):
        print(f"{name:18}{count:6,}")
    share = found["untrue, unmarked"] / shown
    print(f"Untrue and unmarked: {share:.2%} of the {shown:,} files that had text")
    sys.exit(share > LIMIT)


if __name__ == "__main__":
    main()
