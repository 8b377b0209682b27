"""Runs ctxweb's commands as a user does, in a process of their own, on the tests' database."""

import os
import socket
from urllib.parse import urlsplit

from django.db import connection

from tests.support import forked
from tests.support.forked import CTXWEB


def environment(**changes):
    url = os.environ["CTXWEB_DATABASE_URL"]
    url = url and urlsplit(url)._replace(path=f"/{connection.settings_dict['NAME']}").geturl()
    kept = {name: os.environ[name] for name in ("PATH", "SYSTEMROOT") if name in os.environ}
    homes = dict.fromkeys(["CTXWEB_HOME", "HOME", "USERPROFILE"], os.environ["CTXWEB_HOME"])
    changes = {name: str(value) for name, value in changes.items()}
    return kept | homes | {"CTXWEB_DATABASE_URL": url} | changes


def ctxweb(*arguments, **changes):
    return forked.run([*CTXWEB, *map(str, arguments)], environment(**changes))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]
