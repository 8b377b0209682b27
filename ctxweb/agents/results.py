"""What a result tells: whether its call worked, and which of its lines are a file's."""

import re
from collections.abc import Iterator

from ctxweb.agents.effects import Read

OPENING = 600  # characters of a result in which it says how the call went
LONGEST_LINE = 2_000  # characters: where read tools cut a line short
REMINDER, END_OF_REMINDER = "<system-reminder>", "</system-reminder>"

FAILURE = re.compile(
    r"(?i)\s{0,9}(?:<tool_use_error>|error\b(?![./-]\w)|could not |cannot |unable to "
    r"|(?-i:E[A-Z]{4,}:)|[\w ]{0,40}\bfailed\b|exit code:? [1-9]|file (?:does not exist|not found)"
    r"|the user (?:doesn't want|rejected|denied)|permission\b.{0,40}\bdenied)"
)
SUCCESS = re.compile(
    r"(?i)\b(?:success\w*|succeeded|ok|done|applied|created|deleted|edited|inserted|modified"
    r"|patched|replaced|saved|updated|written|wrote)\b"
)
DENIAL = re.compile(
    r"(?i)n't\b|\b(?:not|no(?! need)|0|never|nothing|cannot|unable|must|only|false|fail\w*|errors?"
    r"|blocked|cancel\w*|denied|refused|rejected)\b"
)
END_OF_SENTENCE = re.compile(r"\. |\n|\Z")
# What agents put around a command's output, and after a subagent's answer.
HEADER = re.compile(
    r"(?:(?:(?:Chunk ID|Wall time|Process|Exit code|Original token|Script|Command)[^\n]*+\n){1,9}"
    r"Output:\n){1,2}(?:(?:Warning: truncated output|Total output lines)[^\n]*+\n++){0,2}"
)
UNFINISHED = re.compile(r"(?i)(?:code|status):? -?[1-9]|running|failed|timed out")
USAGE = re.compile(
    r"<usage>[\w\s:</>]{0,400}</usage>|agentId: (?<![^\n]agentId: ).*"
    r'|"(?:chunk_id|duration_\w+|exit_code|original_token_count|wall_time_\w+)": ?"?[\w.]+',
    re.MULTILINE,
)
# A line of the agent's own inside the output. Then the output is not all that was printed.
REMARK = re.compile(
    r"(?im)^(?:(?:[\[({…]|\.\.\.|command |warning: ).{0,200}?|<[\w /.-]{0,40}?)"
    r"(?:truncated|omitted|cleared|output|stderr|exit(?:ed with)?[ _]code|return_?code"
    r"|timed out|aborted|background|_metadata|more lines|showing lines)"
    r"|^exit code|^no output$|…\d+ \w+ truncated…"
)
GAP = re.compile(r"…\d{1,12} \w{1,12} truncated…")  # where an agent has taken out the middle
CUT_SHORT = re.compile(r"(?im)^[\[(<.…].{0,200}?(?:truncated|omitted|masked)")  # in a file's text
# An agent's own line is not ended, as a command's is. It is prose, or a wrapper of JSON.
NOTICE = re.compile(r"""(?:\{"|[\[(<]?(?:[A-Za-z']++(?:[ ,:.\])>]++|\Z)|\Z){3}).*""")
GOES_ON = re.compile(r"(?i)more lines|showing lines|offset|truncated|partial")
NUMBERED = re.compile(r"^ *+L?(\d{1,9}+)(?:→|\t|: ?| ?\| ?)(.*)$", re.MULTILINE)


def without_reminders(result: str) -> tuple[str, str]:
    """A result, and the reminders that its agent has put at its end."""
    if not result.rstrip().endswith(END_OF_REMINDER):
        return result, ""
    own, opening, rest = f"\n{result}".partition(f"\n{REMINDER}")
    return own[1:].removesuffix("\n"), opening + rest


def printed(result: str) -> str:
    """What the tool itself gave."""
    own = without_reminders(result)[0]
    return own[header.end() :] if (header := HEADER.match(own)) else own


def without_accounts(result: str) -> str:
    """Also without the figures that an agent keeps on a call."""
    return USAGE.sub("", printed(result))


def has_finished_well(result: str) -> bool:
    """Of a command, as far as its agent says."""
    header = HEADER.match(result)
    return not (UNFINISHED.search(header[0]) if header else FAILURE.match(result))


def may_be_a_refusal(result: str) -> bool:
    is_notice = bool(result and NOTICE.fullmatch(result))
    return is_notice and "no output" not in result and not shows_success(result[:OPENING])


def prose_of(result: str, path: str) -> str:
    """How it opens, without the paths in it, which may hold any word."""
    lines = result[: OPENING + len(path)].replace(path or "\0", "").split("\n")
    words = ((w for w in line.split() if "/" not in w and "\\" not in w) for line in lines)
    return "\n".join(map(" ".join, words))


def shows_success(prose: str) -> bool:
    said = SUCCESS.search(prose)
    end = said and END_OF_SENTENCE.search(prose, said.end())
    return bool(end and not DENIAL.search(prose, 0, end.start()))


def numbered_runs(
    path: str, lines: list[tuple[str, str]], to_the_end: bool = False
) -> Iterator[Read]:
    """A read for each stretch of consecutive lines."""
    kept = [(int(number), text) for number, text in lines if len(text) < LONGEST_LINE]
    to_the_end &= bool(lines) and len(lines[-1][1]) < LONGEST_LINE
    if to_the_end and len(kept) > 1 and not kept[-1][1]:
        kept.pop()  # some tools number the nothing after a file's last line
    start = 0
    for at in range(1, len(kept) + 1):
        if at == len(kept) or kept[at][0] != kept[at - 1][0] + 1:
            text = "".join(f"{line}\n" for _, line in kept[start:at])
            yield Read(path, text, kept[start][0], to_the_end and at == len(kept))
            start = at
