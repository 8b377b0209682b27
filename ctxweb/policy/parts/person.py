"""What the person typed, answered and showed."""

from ctxweb.core import prune, words
from ctxweb.core.checkpoint import texts_of
from ctxweb.core.cut import Fold
from ctxweb.core.deeds import Told
from ctxweb.core.messages import Kind, Role
from ctxweb.policy.material import Material

LONGEST_ANSWER = 4_000  # characters


def user_messages(material: Material, fold: Fold, budget: int, keeps_images: bool) -> str:
    # Some agents keep the user's messages over their own compaction.
    still_there = set(texts_of(material.messages, Kind.TYPED))
    said = [
        ((at - len(material.earlier), index), part.text)
        for at, message in enumerate(material.earlier)
        for index, part in enumerate(message.parts)
        if part.kind is Kind.TYPED and part.text not in still_there
    ]
    kept = current_images(material, fold) if keeps_images else []
    for at, message in enumerate(material.messages[: fold.cut]):
        typed = [index for index, part in enumerate(message.parts) if part.kind is Kind.TYPED]
        if not typed:
            continue
        gone = [each for each in images_beside(material, at) if each not in kept]
        note = f"\n[With {len(gone)} image(s) or file(s), no longer shown.]" if gone else ""
        said += [
            ((at, each), message.parts[each].text + note * (each == typed[-1])) for each in typed
        ]
    said += [
        ((done.position, -1), f"[In answer to the agent] {answer_in(done.deed)}")
        for done in material.deeds
        if isinstance(done.deed, Told) and done.position < fold.cut
    ]
    said.sort(key=lambda each: each[0])
    current = sum(place >= material.request[0] for place, _ in said) if material.request else 0
    return words.user_messages([text for _, text in said], current, budget)


def answer_in(told: Told) -> str:
    return prune.shorten(told.text, LONGEST_ANSWER)


def images_beside(material: Material, position: int) -> list[str]:
    """The digests of what was sent with a typed message, in it or in the messages next to it."""
    entries = material.history.entries

    def holds_only_images(at: int) -> bool:
        entry = entries[at]
        return entry.role is Role.USER and not (entry.has(Kind.RESULT) or entry.has(Kind.TYPED))

    near = [at for at in (position - 1, position + 1) if 0 <= at < len(entries)]
    holders = [position, *filter(holds_only_images, near)]
    return [part.digest for at in holders for part in entries[at].parts if part.kind is Kind.MEDIA]


def current_images(material: Material, fold: Fold) -> list[str]:
    folded = {at for at, _ in material.request if at < fold.cut}
    return list(
        dict.fromkeys(each for at in sorted(folded) for each in images_beside(material, at))
    )
