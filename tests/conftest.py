import gc
from functools import cache

import pytest
from django.core.handlers.asgi import ASGIHandler

from ctxweb.store import notices
from ctxweb.store import settings as stored
from tests.support import forked, internals, servers
from tests.support.agent import PROTOCOLS
from tests.support.provider import Provider


@pytest.fixture(scope="session", autouse=True)
def quick_starts():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(servers.Process, "popen", staticmethod(forked.start))
        # Each handler would look at every static file again.
        patch.setattr("ctxweb.server.ASGIHandler", cache(ASGIHandler))
        yield


@pytest.fixture
def provider():
    """Its window is 20,000 tokens, and one of the agent's usual steps adds about 580."""
    with Provider() as running:
        yield running


@pytest.fixture
def server(transactional_db, provider, monkeypatch, request):
    """Gateway, worker and pages on the test database, with the provider set up as `test`."""
    if not request.node.get_closest_marker("shipped_timeouts"):
        internals.wait_for_every_write(monkeypatch)
    stored.replace_parts({"providers": {"test": {"baseUrl": provider.url}}})
    with servers.InThread() as running:
        yield running
    notices.save()


@pytest.fixture
def other(server):
    """A second provider, set up as `other`."""
    with Provider() as running:
        server.configure("providers", other={"baseUrl": running.url})
        yield running


@pytest.fixture(params=PROTOCOLS)
def protocol(request):
    return request.param


@pytest.fixture(scope="session")
def django_db_setup(django_db_setup):
    yield
    gc.collect()  # closes the connections of threads that have ended, or PostgreSQL drops nothing


@pytest.fixture(scope="session")
def django_db_modify_db_settings():
    """No suffix for each worker: it has a database of its own, which its commands must find."""
