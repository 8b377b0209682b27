"""What the recording of a release's data folder and its tests share."""

from tests.support.agent import HTTP

DATABASE = "ctxweb.sqlite3"
BACKUP = "ctxweb.backup"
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
