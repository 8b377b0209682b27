"""What the person typed, answered and showed."""

from collections.abc import Sequence

from ctxweb.agents.effects import Told
from ctxweb.checkpoint import words
from ctxweb.checkpoint.sources import Sources, texts_of
from ctxweb.checkpoint.words import Said
from ctxweb.core import prune
from ctxweb.core.cut import Fold
from ctxweb.core.messages import Kind, Role

LONGEST_ANSWER = 4_000  # characters


def user_messages(sources: Sources, fold: Fold, budget: int, keeps_images: bool) -> str:
    said = all_said(sources, fold, current_images(sources, fold) if keeps_images else [])
    latest = sum(each.place >= sources.request[0] for each in said) if sources.request else 0
    return words.user_messages(said, latest, budget)


def all_said(sources: Sources, fold: Fold, kept_images: Sequence[str] = ()) -> list[Said]:
    # Some agents keep the user's messages over their own compaction.
    still_there = set(texts_of(sources.messages, Kind.TYPED))
    said = [
        Said((at - len(sources.earlier), index), part.text, prune.handle_of(part.text))
        for at, message in enumerate(sources.earlier)
        for index, part in enumerate(message.parts)
        if part.kind is Kind.TYPED and part.text not in still_there
    ]
    for at, message in enumerate(sources.messages[: fold.cut]):
        typed = {index: p.text for index, p in enumerate(message.parts) if p.kind is Kind.TYPED}
        gone = typed and [each for each in images_beside(sources, at) if each not in kept_images]
        remark = f"\n[With {len(gone)} image(s) or file(s), no longer shown.]" if gone else ""
        for index, text in reversed(typed.items()):
            said.append(Said((at, index), text, prune.handle_of(text), remark))
            remark = ""
    for done in sources.effects:
        if isinstance(done.effect, Told) and done.position < fold.cut:
            handle = prune.handle_of(sources.result_of(done))
            answer = prune.shorten(done.effect.text, LONGEST_ANSWER, handle)
            said.append(Said((done.position, -1), f"[In answer to the agent] {answer}", handle))
    return sorted(said, key=lambda each: each.place)


def images_beside(sources: Sources, position: int) -> list[str]:
    """The digests of what was sent with a typed message, in it or in the messages next to it."""
    entries = sources.history.entries

    def holds_only_images(at: int) -> bool:
        entry = entries[at]
        return entry.role is Role.USER and not (entry.has(Kind.RESULT) or entry.has(Kind.TYPED))

    near = [at for at in (position - 1, position + 1) if 0 <= at < len(entries)]
    holders = [position, *filter(holds_only_images, near)]
    return [part.digest for at in holders for part in entries[at].parts if part.kind is Kind.MEDIA]


def current_images(sources: Sources, fold: Fold) -> list[str]:
    folded = {at for at, _ in sources.request if at < fold.cut}
    return list(dict.fromkeys(each for at in sorted(folded) for each in images_beside(sources, at)))
