"""Puts texts into a session without going through the gateway."""

from ctxweb.core.history import digest_of
from ctxweb.store.models import Content, Original, Session


def session_with(public_id, *texts, **fields):
    session = Session.objects.create(public_id=public_id, **fields)
    for text in texts:
        add(session, text)
    return session


def add(session, text, searchable=True, **fields):
    row = Content(digest=digest_of(text), text=text, searchable=searchable)
    Content.objects.bulk_create([row], ignore_conflicts=True)
    position = session.originals.count()
    return Original.objects.create(
        session=session,
        content=Content.objects.get(digest=row.digest),
        characters=len(text),
        tokens=len(text) // 4,
        **{"position": position, "role": "user", "kind": "result", "name": "shell"} | fields,
    )


def long_result(lines=2000):
    return "".join(f"test_case_{number:04} passed\n" for number in range(1, lines + 1))
