"""Content as most protocols shape it: a string, or a list of typed blocks."""

from collections.abc import Callable, Iterable
from typing import Any

from ctxweb.core import documents, tokens
from ctxweb.core.messages import FAILED, Kind, Part, Role
from ctxweb.protocols.wire import Json, Unreadable, as_text, at, decode, storable

TEXT_TYPES = ("text", "input_text", "output_text")
DOCUMENT_TYPES = ("document", "file", "input_file", "input_audio")
MEDIA_TYPES = ("image", "image_url", "input_image", "computer_screenshot", *DOCUMENT_TYPES)
MARKER = "cache_control"
KIND_OF_TEXT = {Role.USER: Kind.TYPED, Role.SYSTEM: Kind.STANDING, Role.ASSISTANT: Kind.SAID}
CHARACTERS_PER_HIDDEN_TOKEN = 6  # of a signature or of encrypted reasoning


def blocks_of(content: Any) -> list[Json]:
    if content is None or isinstance(content, str):
        return [{"type": "text", "text": content}] if content else []
    if not isinstance(content, list) or not all(isinstance(block, dict) for block in content):
        raise Unreadable("a message's content is neither text nor a list of blocks")
    return content


def is_text(block: Json) -> bool:
    return block.get("type") in TEXT_TYPES and isinstance(block.get("text"), str)


def text_of(content: Any) -> str:
    return "\n".join(block["text"] for block in blocks_of(content) if is_text(block))


def part(kind: Kind, text: Any, call_id: Any = "", name: Any = "", size: int | None = None) -> Part:
    return Part(kind, clean_text(text), clean_text(call_id), clean_text(name), size)


def clean_text(value: Any) -> str:
    return storable(as_text(value)) if value else ""


def thinking(text: Any, hidden: Any) -> Part:
    """Reasoning that cannot be read still fills the window."""
    visible = as_text(text or "")
    size = max(tokens.count(visible), len(as_text(hidden or "")) // CHARACTERS_PER_HIDDEN_TOKEN)
    return part(Kind.THINKING, visible, size=size)


def read_block(block: Json, role: Role) -> list[Part]:
    if is_text(block):
        return [part(KIND_OF_TEXT[role], block["text"])] if block["text"].strip() else []
    bare = {key: value for key, value in block.items() if key != "cache_control"}
    if block.get("type") in DOCUMENT_TYPES and at(block, "source", "type") != "text":
        data = at(block, "source", "data") or at(block.get("file") or block, "file_data")
        return [part(Kind.MEDIA, bare, size=documents.tokens_in(data))]
    if block.get("type") in MEDIA_TYPES and at(block, "source", "type") != "text":
        image = (
            at(block, "source", "data") or at(block, "image_url", "url") or block.get("image_url")
        )
        return [part(Kind.MEDIA, bare, size=tokens.count_image(image))]
    return [part(Kind.OTHER, bare)]


def read(content: Any, role: Role) -> list[Part]:
    return [each for block in blocks_of(content) for each in read_block(block, role)]


def read_result(call_id: Any, content: Any, failed: Any = False) -> list[Part]:
    """One part for all of a result's text, then one for each image or other block."""
    if isinstance(content, dict):
        content = [content] if content.get("type") in MEDIA_TYPES else as_text(content)
    name = FAILED if failed else ""
    if isinstance(content, str):
        return [part(Kind.RESULT, content, call_id, name)]
    others = read([block for block in blocks_of(content) if not is_text(block)], Role.USER)
    return [part(Kind.RESULT, text_of(content), call_id, name), *others]


def edit_text(content: Any, change: Callable[[str], str]) -> Any:
    """Changes all of a result's text as one. Other blocks, and a cache marker, stay."""
    if isinstance(content, dict):
        return content
    before = text_of(content)
    after = change(storable(before))
    if after == storable(before):
        return content
    if not isinstance(content, list):
        return after
    texts = [block for block in content if is_text(block)]
    merged = {"type": "text"} | {key: value for block in texts for key, value in block.items()}
    return [merged | {"text": after}, *(block for block in content if not is_text(block))]


def plus_text(content: Any, text: str, block_type: str) -> Any:
    if isinstance(content, list):
        return [*content, {"type": block_type, "text": text}]
    return f"{content}\n\n{text}" if content else text


def plus_line(content: Any, line: str, block_type: str) -> Any:
    """The same text for a string and for a list of one block, which clients swap at will."""
    if not (content and isinstance(content, list) and is_text(content[-1])):
        return plus_text(content, line, block_type)
    return [*content[:-1], content[-1] | {"text": plus_text(content[-1]["text"], line, block_type)}]


def media_blocks(carried: Iterable[tuple[Role, Part]]) -> list[Json]:
    """The images that stay beside a checkpoint, as the agent sent them."""
    return [decode(each.text.encode()) for _, each in carried if each.kind is Kind.MEDIA]


def late_result(call_id: Any, content: Any) -> str:
    """A result whose call has been folded, in a form that needs no call."""
    return f"[A late result of the earlier tool call {call_id}]\n{read_result('', content)[0].text}"


def edit_blocks(blocks: Any, change: Callable[[str], str]) -> Any:
    """Changes each text. A block that is left empty goes, since providers refuse one."""
    if not isinstance(blocks, list):
        return change(blocks) if isinstance(blocks, str) else blocks

    def changed(block: Json) -> Json | None:
        if block.get("type") == "tool_result" and block.get("content"):
            return block | {"content": edit_blocks(block["content"], change)}
        if not is_text(block) or (text := change(block["text"])) == block["text"]:
            return block
        return block | {"text": text} if text.strip() else None

    return keeping_markers(blocks, list(map(changed, blocks)))


def is_empty(blocks: Any) -> bool:
    return not (blocks.strip() if isinstance(blocks, str) else blocks)


def keeping_markers(before: list[Json], after: list[Json | None]) -> list[Json]:
    """What is left of a list. A cache marker on what went moves to its nearest neighbour."""
    for position, block in enumerate(before):
        if after[position] is None and block.get(MARKER):
            nearest = [*reversed(after[:position]), *after[position:]]
            heirs = (each for each in nearest if each and not each.get("defer_loading"))
            next(heirs, {}).setdefault(MARKER, block[MARKER])
    return [block for block in after if block is not None]
