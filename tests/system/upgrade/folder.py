"""What the recording of a release's data folder and its tests share."""

import re

from tests.support.agent import HTTP

DATABASE = "ctxweb.sqlite3"
BACKUP = "ctxweb.backup"
HOME = "/home/someone"
NEEDLE = "NeedleInThePrunedMiddle"
NOTE = "Keep every amount in cents."


def sent_upstream(server, provider, request):
    """The body that the provider gets for a recorded request, and accepts."""
    headers = {"content-type": "application/json", **request["headers"]}
    before = len(provider.steps)
    response = HTTP.post(server.url + request["path"], content=request["body"], headers=headers)
    assert response.status_code == 200, (request["path"], response.text)
    [call] = provider.steps[before:]
    return call.raw.decode()


def texts_in(home):
    """The agents' files and ctxweb's records of them, as if `home` were HOME.

    The path of ctxweb's own command stays, since a record holds a digest of the line with it.
    """
    path_of_home = re.compile(f"{re.escape(str(home))}(?!/data/bin/)")
    files = (path for path in home.rglob("*") if path.is_file())
    return {
        path.relative_to(home).as_posix(): path_of_home.sub(HOME, path.read_bytes().decode())
        for path in sorted(files)
        if not path.is_relative_to(home / "data") or path.parent.name == "takeover"
    }


def as_far_as(old, new):
    """`new` without the keys that a later version has added."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: as_far_as(old[key], new[key]) for key in old if key in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(as_far_as, old, new))
    return new
