"""The lists that agents write into prompts: skills, tools, and what MCP servers say."""

import html
import re
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from ctxweb.core.gate import Row
from ctxweb.core.phrases import phrase
from ctxweb.gate import rows
from ctxweb.gate.rows import Piece

Entry = tuple[str, int, int]  # a name and an extent

# The group in each list is the stretch that its entries fill.
REST = r"(?:\n(?!</system-reminder>)|[^\n])*+"
SKILL_LISTS = re.compile(
    r"^[ \t]*+<available_skills>\r?\n(?P<a>(?:(?![ \t]*+</?available_skills>)[^\n]*+\n)*+)"
    r"|^### Available skills\r?\n(?P<b>(?:(?!#|</skills_instructions>)[^\n]*+\n?)*+)"
    r"|^(?:The following skills are|New skills discovered)[^\n]*? Skill tool[^\n]*+\n\s*+"
    rf"(?P<c>{REST}\n?)",
    re.MULTILINE,
)
SKILL_ELEMENT = re.compile(
    r"^[ \t]*+<skill>\s*+<name>([^<\n]++)</name>(?:(?!</?skill>).)*+</skill>[ \t\r]*+\n?",
    re.MULTILINE | re.DOTALL,
)
SKILL_LINE = re.compile(r"^- `?([^\s`]+?)`?(?::(?= |\r?$)|\r?$)", re.MULTILINE)
LABEL = re.compile(r"[A-Z][A-Za-z]*+|.*[^\w.:/@-].*")  # a skill's name is in lower case
# How a paragraph opens that the agent itself has put after a list.
NOTICES = (
    r"The following (?:skills|deferred|MCP|agent)|Available agent|Today's date|The date has|\Z"
    r"|Plan mode|While (?:auto|bypass)|Token usage|USD budget|The user (?:opened|selected)"
    r"|The (?:task tools|TodoWrite tool) ha|\S++ (?:hook |output style)"
)
AFTER_SERVERS = re.compile(rf"(?<=\n)\r?\n(?={NOTICES})")
AFTER_SKILLS = re.compile(rf"(?<=\n)\r?\n(?={NOTICES}|#+ |<\w)")
DEFERRED_NAMES = re.compile(
    r"^The following deferred tools[^\n]*+\n+((?:[\w.:-]++\r?(?:\n|\Z))++)", re.MULTILINE
)
NAMESPACES = re.compile(r"^[^\n]{0,40}tool namespaces:\r?\n((?:- [^\n]*+\n?)++)", re.MULTILINE)
SUMMED_UP_TOOLS = re.compile(r"^Available tools:\r?\n((?:- [\w.-]++: [^\n]*+\n?)++)", re.MULTILINE)
LIST_LINE = re.compile(r"^- ([\w.-]++)", re.MULTILINE)
NAME_LINE = re.compile(r"^(\S++)", re.MULTILINE)
SERVER_TEXTS = re.compile(
    r"^# MCP Server Instructions\r?\n"
    r"((?:(?!\nThe following skills are)(?:\n(?!</system-reminder>)|.))*+)",
    re.MULTILINE,
)
SERVER_HEADING = re.compile(r"^## ([^\r\n]{1,80})", re.MULTILINE)
SERVER_ELEMENT = re.compile(
    r"^[ \t]*+<server name=\"([^\"\n]++)\">(?:(?!</?server\b).)*+</server>[ \t\r]*+\n?",
    re.MULTILINE | re.DOTALL,
)
LOOKS_LIKE_SKILLS = re.compile(
    r"^[ \t]*+(?:<(?:available_)?skills\b[^\n>]*+>|The following skills are)", re.MULTILINE
)
SPREAD_SKILL = re.compile(
    r"^<skill>\n<name>\n([^<\n]++)\n</name>(?:(?!</?skill>).)*+</skill>\n?",
    re.MULTILINE | re.DOTALL,
)
BRIDGED_TOOLS = re.compile(r"reachable through `tool_search`(.*)", re.DOTALL)
BRIDGED_TOOL = re.compile(r'^(?:- "([\w.:-]++)": [^\n]*+|#### ([\w.-]++))\n?', re.MULTILINE)
TYPED_TOOLS = re.compile(r"^interface Tool(?:Args|Output)Map \{\n((?:  [^\n]*+\n)++)", re.MULTILINE)
TYPED_TOOL = re.compile(r'^(?:  /\*\*[^\n]*+\n)?  "?([\w.-]++)"?: ', re.MULTILINE)
SUPPLIED_TEXTS = re.compile(
    rf"^The text below was supplied by the MCP server[^\n]*+({REST})", re.MULTILINE
)
SUPPLIED_HEADING = re.compile(r"^### ([\w.-]{1,80})$", re.MULTILINE)
FENCED_SERVER_TEXT = re.compile(
    r"^The following are instructions provided by the tool server '([^'\n]++)':\n"
    r"(?:(?!---\[end of server|The following are instructions)[^\n]*+\n)*+"
    r"---\[end of server[^\n]*+",
    re.MULTILINE,
)
UNREAD = phrase("ctxweb does not know this catalog's format, so it passes unchanged.")
NOT_YET_LOADED = phrase(
    "Its tools are listed once the agent loads them. A search can still name them."
)
SCRIPTED = phrase("Code mode: its description is hidden, but a script can still call it.")


def entries(start_of: re.Pattern[str], text: str, span: tuple[int, int]) -> Iterator[Entry]:
    """Each entry's name and extent. One runs on to the next, since it may take several lines."""
    found = list(start_of.finditer(text, *span))
    ends = [each.start() for each in found[1:]] + [span[1]]
    for each, end in zip(found, ends, strict=False):
        yield each[1], each.start(), end


def before_notice(text: str, listed: Iterable[Entry], notice: re.Pattern[str]) -> list[Entry]:
    """For a list that nothing closes, so that its last entry does not take what follows."""
    found = list(listed)
    if found and (following := notice.search(text, *found[-1][1:])):
        found[-1] = found[-1][0], found[-1][1], following.start()
    return found


def bulleted_skills(text: str, bullets: list[Piece]) -> Iterator[Piece]:
    """A description may hold bullets too, but those are not written as the list's first is."""

    def style(bullet: Piece) -> tuple[bool, bool]:
        return text.startswith("- `", bullet.start), bool(LABEL.fullmatch(bullet.row.name))

    def is_skill(bullet: Piece) -> bool:
        return style(bullet) in (style(bullets[0]), (style(bullets[0])[0], False))

    for parts in rows.runs(bullets, is_skill):
        first, last = parts[0], parts[-1]
        row = rows.skill(first.row.name, text[first.start : last.end])
        yield Piece(row, first.start, last.end, tuple(parts[1:]))


def skills(text: str) -> list[Piece]:
    found = [
        Piece(rows.skill(html.unescape(each[1]), each[0]), *each.span())
        for each in SPREAD_SKILL.finditer(text)
    ]
    for listing in () if found else SKILL_LISTS.finditer(text):
        span = listing.span(listing.lastgroup or 0)
        elements = [(html.unescape(m[1]), *m.span()) for m in SKILL_ELEMENT.finditer(text, *span)]
        listed = elements or list(entries(SKILL_LINE, text, span))
        if listing.lastgroup == "c":
            listed = before_notice(text, listed, AFTER_SKILLS)
        pieces = [Piece(rows.skill(name, text[a:b]), a, b) for name, a, b in listed]
        found += pieces if elements else bulleted_skills(text, pieces)
        if not listed and not text[slice(*span)].strip():
            return found
    if not found and LOOKS_LIKE_SKILLS.search(text):
        unread = replace(rows.skill("Skill catalog", ""), locked=True, note=UNREAD)
        return [Piece(unread, 0, 0)]
    return found


def tools(text: str) -> Iterator[Piece]:
    for lists, line in ((DEFERRED_NAMES, NAME_LINE), (SUMMED_UP_TOOLS, LIST_LINE)):
        for listing in lists.finditer(text):
            for name, start, end in entries(line, text, listing.span(1)):
                row = replace(rows.tool(name, text[start:end]), deferred=lists is DEFERRED_NAMES)
                yield Piece(row, start, end)
    for listing in NAMESPACES.finditer(text):
        for name, start, end in entries(LIST_LINE, text, listing.span(1)):
            row = replace(rows.tool(name, text[start:end], name, NOT_YET_LOADED), deferred=True)
            yield Piece(row, start, end)
    for listing in TYPED_TOOLS.finditer(text):
        for name, start, end in entries(TYPED_TOOL, text, listing.span(1)):
            yield Piece(rows.tool(name, text[start:end], note=SCRIPTED), start, end)
    for listing in BRIDGED_TOOLS.finditer(text):
        for each in BRIDGED_TOOL.finditer(text, *listing.span(1)):
            row = rows.tool(each[1] or f"{rows.MCP}{each[2]}", each[0])
            yield Piece(replace(row, deferred=True), *each.span())


def server_instructions(text: str) -> Iterator[Piece]:
    def row(server: str, start: int, end: int) -> Row:
        # A server's tools are named with _ for whatever a tool's name may not hold.
        group = re.sub(r"[^\w-]", "_", server.strip())
        return rows.section(f"Instructions of {server.strip()}", text[start:end], group)

    found = [(each[1], *each.span()) for each in SERVER_ELEMENT.finditer(text)]
    for listing in SERVER_TEXTS.finditer(text):
        found += before_notice(text, entries(SERVER_HEADING, text, listing.span(1)), AFTER_SERVERS)
    found += [(each[1], *each.span()) for each in FENCED_SERVER_TEXT.finditer(text)]
    for listing in SUPPLIED_TEXTS.finditer(text):
        found += entries(SUPPLIED_HEADING, text, listing.span(1))
    yield from (Piece(row(*each), *each[1:]) for each in found)


def pieces_in(text: str) -> list[Piece]:
    return [*skills(text), *tools(text), *server_instructions(text)]
