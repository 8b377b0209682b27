"""What stands for a stretch of history that no model has summarised."""

from collections.abc import Iterable, Iterator

from ctxweb.agents import results, toolkit
from ctxweb.checkpoint.frame import quoted
from ctxweb.checkpoint.sources import Sources, texts_of
from ctxweb.core import calls, prune, tokens
from ctxweb.core.messages import FAILED, Kind, Part, Role

STEP_WIDTH = 160  # characters

CONCLUSION_WIDTH = 2_400  # characters of the latest; each one before it gets fewer
SHORTEST_CONCLUSION = 500
OUTCOME_WIDTH = 100


def own_summary(sources: Sources, stretch: range, budget: int) -> str:
    written = texts_of(sources.messages[stretch.start : stretch.stop], Kind.SUMMARY)
    return quoted(tokens.within(written[-1], budget)) if written else ""


def conclusions(sources: Sources, stretch: range, budget: int) -> str:
    """The agent's last message of each turn."""

    def backwards() -> Iterator[str]:
        width = CONCLUSION_WIDTH
        for at in filter(lambda at: ends_turn(sources, at), reversed(stretch)):
            text = "\n".join(texts_of(sources.masked([sources.messages[at]]), Kind.SAID))
            lines = quoted(prune.shorten(text, width)).strip().replace("\n", "\n> ")
            yield f"Step {sources.step_of(at)}:\n> {lines}\n"
            width = max(width * 2 // 3, SHORTEST_CONCLUSION)

    return latest_that_fit(backwards(), budget, "(Earlier ones are left out.)\n").strip()


def ends_turn(sources: Sources, position: int) -> bool:
    entry, *after = sources.history.entries[position : position + 2]
    goes_on = any(each.role is Role.ASSISTANT for each in after)
    return entry.has(Kind.SAID) and not entry.has(Kind.CALL) and not goes_on


def step_lines(sources: Sources, stretch: range, budget: int) -> str:
    return latest_that_fit(lines_backwards(sources, stretch), budget, "- (earlier steps left out)")


def lines_backwards(sources: Sources, stretch: range) -> Iterator[str]:
    answers: dict[str, Part] = {}
    last = ""
    for at in reversed(stretch):
        [message] = sources.masked([sources.messages[at]])
        for part in reversed(message.parts):
            line = ""
            if part.kind is Kind.RESULT:
                answers[part.call_id] = part
            elif part.kind is Kind.CALL:
                line = call_line(sources, part, answers.pop(part.call_id, None))
            elif part.kind is Kind.SAID and not ends_turn(sources, at):
                line = f"Said: {' '.join(part.text[: 2 * STEP_WIDTH].split())}"
            elif part.kind is Kind.TYPED:
                line = f"The user: {' '.join(part.text[:STEP_WIDTH].split())[: STEP_WIDTH // 2]}"
            if line and line != last:
                yield quoted(f"- {line}")
                last = line


def call_line(sources: Sources, call: Part, result: Part | None) -> str:
    is_plan = toolkit.ENDS_PLANNING.fullmatch(call.name)  # it has a section of its own
    line = call.name if is_plan else calls.one_line(call, STEP_WIDTH)
    if result is None:
        return f"{line} (no result)"
    meaning = calls.understand(call)
    if result.name == FAILED or results.FAILURE.match(result.text):
        return f"{line} (failed){outcome(result.text)}"
    is_in_doubt = meaning.edited and call.call_id not in sources.changing_calls
    says_more = is_in_doubt or (meaning.command and not meaning.files)
    return line + outcome(result.text) if says_more else line


def outcome(result: str) -> str:
    """A command says how it went in its last line."""
    result = results.without_accounts(result)
    last = " ".join(result[-4 * OUTCOME_WIDTH :].strip().rpartition("\n")[2].split())
    return f" → {last[:OUTCOME_WIDTH]}" if last else ""


def latest_that_fit(backwards: Iterable[str], budget: int, if_more: str) -> str:
    kept: list[str] = []
    for text in backwards:
        budget -= tokens.count(text) + 1
        if budget < 0:
            kept += [if_more] if kept else []
            break
        kept.append(text)
    return "\n".join(reversed(kept))
