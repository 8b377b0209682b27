"""Any agent without a module of its own, read by the habits that most agents share."""

import re
from collections.abc import Iterator, Sequence

from ctxweb.agents.base import Agent, Purpose, Signs
from ctxweb.agents.injected import EVENT, Injected, standing
from ctxweb.core.messages import Kind, Message, Part, Role

REMINDER_TAGS = ("system-reminder", "system_reminder", "reminder", "system_info")
ENVIRONMENT_TAGS = (
    *("env", "environment", "environment_context", "environment_details", "environment_info"),
    *("session_context", "user_info", "workspace_info"),
)
# A reminder is a passing notice, unless its opening speaks of something that stays in force.
LASTING = re.compile(r"(?i)\w\.md\b|\bskills\b|\binstructions\b|\brules\b|\bworking (?:dir|in )")
OPENING = 400  # characters

# How agents without tool calls open a result.
RESULT = re.compile(
    r"\s*+(?:<(?:returncode|exit_code|output|stdout|observation|(?:tool|function)[_-]?"
    r"(?:use_)?(?:result|response|output)s?)[ >]"
    r"|\[[a-z_]++(?: [^\n]{0,500}?)?\] Result:"
    r"|\[ERROR\] You did not use a tool"
    r'|\{\s*+"(?:returncode|exit_code|tool_result|observation)"\s*+:'
    r"|(?:OBSERVATION|Observation|New Terminal Output|Current terminal state):"
    r"|EXECUTION RESULT of \["
    r"|\[?(?i:(?:tool|function)(?: call)?(?: [`'\"(]?[\w.-]++[`'\")]?)? (?:result|response|output)"
    r"|command output)s?(?: (?:for|of|from) [^\n:]{1,200})?(?:\]|:))"
)
# What the person says in answer to such an agent opens the result, if the agent alone wrote that.
ANSWERED = re.compile(
    r"\[(?:(?:ask_|attempt_completion|plan_mode_)\w*+(?: [^\n]{0,500}?)?\] Result:\s*+"
    r"|(?:execute_command|write_to_file|replace_in_file)(?: [^\n]{0,500}?)?\] Result:\s*+"
    r"(?=The user denied))[^<]{0,400}<(answer|feedback|user_message)>\n"
)
REQUEST = re.compile(
    r"<(task|user_query|user_input|user_command)(?: [^<>\n]*+)?>(.*)</\1>", re.DOTALL
)

TITLE_REQUEST = re.compile(
    r"(?i)\b(?:generate|create|write|give|suggest)\b[^\n.]{0,60}\btitle\b[^\n.]{0,80}"
    r"\b(?:conversation|chat|session|thread|message|following)|\btitle generator\b"
)

PATH = r"(?:/|[A-Za-z]:[\\/]|\\\\)"
DIRECTORY = re.compile(
    r"(?:\b(?:working[ _-]?dir(?:ectory)?|work_?dir|cwd|pwd|current (?:directory|folder)"
    r"|(?:project|workspace|repo(?:sitory)?)[ _](?:root|path|folder|dir(?:ectory)?)"
    r"|working in(?: the (?:directory|folder))?|path of the (?:user's )?workspace)\b"
    r"[*\"']{0,2}(?: is(?: at| set to)?)?[ \t]*+[:=>]?\*{0,2}\s{0,8}+)"
    rf"(?:[`\"'(](?P<quoted>{PATH}[^\n`\"')]*+)|(?P<bare>{PATH}[^\n<]*+))",
    re.IGNORECASE,
)
SENTENCE_END = re.compile(r"[.,;](?:\s|$)| \(| and (?:you|the)\b")


class Unknown(Agent):
    names_threads = False
    injected = Injected(
        tags={
            **dict.fromkeys(REMINDER_TAGS, EVENT),
            **{tag: standing(tag) for tag in ENVIRONMENT_TAGS},
        }
    )

    def __init__(self, has_tools: bool = False) -> None:
        self.has_tools = has_tools  # then no result comes as a user's text

    def purpose(self, signs: Signs) -> Purpose:
        instructed = TITLE_REQUEST.search(signs.system_prompt[:200])
        asked = TITLE_REQUEST.match(signs.last_text.lstrip()[:OPENING])
        return Purpose.SIDE if (instructed or asked) and not signs.has_tools else Purpose.STEP

    def sorted(self, message: Message) -> Message:
        """All that follows the opening of a result is its text, whatever it looks like."""
        for index, part in enumerate(() if self.has_tools else message.parts):
            if part.kind is Kind.TYPED and RESULT.match(part.text):
                before = Message(message.role, message.parts[:index])
                rest = as_result(message.parts[index:])
                return Message(
                    message.role, (*(super().sorted(before).parts if index else ()), *rest)
                )
        return super().sorted(message)

    def sort(self, role: Role, text: str) -> list[Part]:
        if role is not Role.USER:
            return [Part(Kind.STANDING, text)]
        parts = self.injected.split(text, Kind.TYPED)
        if [part.kind for part in parts] == [Kind.TYPED] and not REQUEST.fullmatch(parts[0].text):
            return [Part(Kind.TYPED, text)]
        # Text that ends in a reminder may be a tool's output, so only those in front can last.
        kinds = [part.kind for part in parts]
        typed_at = kinds.index(Kind.TYPED) if Kind.TYPED in kinds else len(parts)
        return [*map(lasting, parts[:typed_at]), *map(unwrapped, parts[typed_at:])]

    def working_directory(self, text: str) -> str:
        if not (found := DIRECTORY.search(text)):
            return ""
        return (found["quoted"] or SENTENCE_END.split(found["bare"], maxsplit=1)[0]).strip()


def as_result(parts: Sequence[Part]) -> Iterator[Part]:
    before = ""  # the result's first line may be a text of its own
    for part in parts:
        if part.kind is not Kind.TYPED:
            yield part
            continue
        opening = ANSWERED.match(before + part.text)
        start = opening.end() - len(before) if opening else 0
        answer, closed, rest = part.text[start:].partition(f"\n</{opening and opening[1]}>")
        if opening and start > 0 and closed:
            yield Part(Kind.EVENT, part.text[:start].removesuffix(f"<{opening[1]}>\n") + rest)
            yield Part(Kind.TYPED, answer)
        else:
            yield Part(Kind.EVENT, part.text)
        before = part.text if part is parts[0] and "\n" not in part.text else ""


def lasting(part: Part) -> Part:
    is_reminder = part.text.startswith(tuple(f"<{tag}" for tag in REMINDER_TAGS))
    if is_reminder and LASTING.search(part.text, 0, OPENING):
        return Part(Kind.STANDING, part.text)
    return part


def unwrapped(part: Part) -> Part:
    request = REQUEST.fullmatch(part.text) if part.kind is Kind.TYPED else None
    return Part(Kind.TYPED, request[2].strip()) if request and request[2].strip() else part
