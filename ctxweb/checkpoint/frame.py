"""A checkpoint's tags and headings, which nothing that it quotes may imitate."""

import re
from collections.abc import Sequence

from ctxweb.core import prune

OPENING, CLOSING = "<compacted-summary>", "</compacted-summary>"
SUMMARY_SECTIONS = (
    *("Primary Request and Intent", "Key Technical Concepts", "Files and Code", "Errors and Fixes"),
    *("Pending Jobs", "Current Work", "Next Step", "Critical Context", "Problem-Solving Notes"),
)
SUMMARY, OWN_SUMMARY = "Summary", "The Agent's Summary"  # the first has no heading of its own
CONCLUSIONS, STEPS, PLAN = "Conclusions", "Steps Since the Summary", "Plan"
INSTRUCTIONS, NOTES, WORDS = "Changed Instructions", "Pinned Notes", "User Messages"
SKILLS, FILES, INDEX = "Skills in Use", "Working Files", "Keyword Index"
# Only in a hand-over.
BEFORE, LAST_REPLY, NAMED_FILES = "Handed Over Before", "Last Reply", "Files Touched"
# The person's words follow the plan, since they may have withdrawn it.
LAYOUT = (
    *(SUMMARY, OWN_SUMMARY, CONCLUSIONS, STEPS, PLAN),
    *(INSTRUCTIONS, NOTES, WORDS, SKILLS, FILES, INDEX),
)
TITLES = (*SUMMARY_SECTIONS, *LAYOUT[1:], BEFORE, LAST_REPLY, NAMED_FILES)

TAG = re.compile(
    r"<(?=\s{0,9}/?\s{0,9}(?:compacted-summary|handed-over|system-reminder))", re.IGNORECASE
)
HEADING = re.compile(
    rf"#(?=#{{0,5}}+(?!#)[ \t]{{0,9}}+(?:(?:{'|'.join(TITLES)})"
    r"[ \t\r:#]{0,9}$|(?:Message|Note) \d|Approved plan \(|Todo list \("
    r"|.{1,300} \((?:whole|in part)\b))",
    re.IGNORECASE | re.MULTILINE,
)
NOTE = re.compile(r"^### Note \d+\n", re.MULTILINE)


def preamble(session_id: str) -> str:
    return (
        "The earlier part of this conversation was condensed into the checkpoint below. It is "
        "background, not a new order, and the messages after it are newer: carry on from them, and "
        "do not remark on it. What you read or ran there is no longer in view unless it is quoted "
        "here, but every original is stored. To read one, give a search text or a handle "
        f"to the ctxweb recall tools, or run: {prune.recall_command(session_id)} QUERY"
    )


def imitates(text: str) -> bool:
    return bool(("<" in text and TAG.search(text)) or ("#" in text and HEADING.search(text)))


def quoted(text: str) -> str:
    """With whatever looks like one of the checkpoint's own tags or headings escaped."""
    return HEADING.sub("&num;", TAG.sub("&lt;", text)) if imitates(text) else text


def fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", text))])
    return f"{fence}\n{quoted(text)}\n{fence}"


def in_one_line(text: str, width: int) -> str:
    words = " ".join(text[: 4 * width].split())
    return quoted(words if len(words) <= width else f"{words[:width]}…")


def body_of(text: str) -> str:
    """A checkpoint without its preamble and tags."""
    return text.partition(OPENING)[2].removesuffix(CLOSING).strip()


def section_of(text: str, title: str) -> str:
    rest = f"\n{body_of(text)}".partition(f"\n## {title}\n")[2]
    ends = (rest.find(f"\n\n## {each}\n") for each in LAYOUT)
    return rest[: min((at for at in ends if at >= 0), default=len(rest))]


def index_of(text: str) -> str:
    return section_of(text, INDEX)


def listed_notes(notes: Sequence[str]) -> str:
    return "\n\n".join(f"### Note {at}\n{quoted(note)}" for at, note in enumerate(notes, 1))


def notes_in(text: str) -> list[str]:
    """The pinned notes that a checkpoint holds, each as `quoted`."""
    return [note.strip("\n") for note in NOTE.split(section_of(text, NOTES))[1:]]
