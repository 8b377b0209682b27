"""What `run` and `connect` make of an agent's base URL, and of its file."""

import json
import os
import socket
from importlib import import_module
from pkgutil import iter_modules

import pytest
from django.apps import apps
from django.core.management import CommandError

from ctxweb.access import peers
from ctxweb.core import config, prices
from ctxweb.prompt import caching
from ctxweb.store import migrations
from ctxweb.store import settings as stored
from ctxweb.store.models import SettingsDocument
from ctxweb.takeover.routing import Router
from tests.integration.test_takeover import (
    GATEWAY,
    UPSTREAM,
    base_url,
    ctxweb,
    home,  # noqa: F401 (a fixture)
    own_file,
)

pytestmark = pytest.mark.django_db(transaction=True)

PRIVATE = [
    *(
        "localhost:4000",
        "[::1]:4000",
        "127.0.0.2",
        "0.0.0.0:4000",
        "[::ffff:10.0.0.1]",
        "[fd00::1]",
    ),
    *(
        "192.168.1.5:11434",
        "172.16.0.1",
        "100.100.1.1",
        "gpu-box",
        "host.docker.internal",
        "Mini.local.",
    ),
]
PUBLIC = ["llm.example.com", "8.8.8.8", "[::ffff:8.8.8.8]", "localhost.example.com"]


@pytest.fixture
def user(request):
    return request.getfixturevalue("home")


def saved_as(url):
    router = Router(offline=True)
    name = router.gateway().through(url, "chat").split("/")[4]
    router.save()
    return name, stored.load().settings.all_providers[name]


@pytest.mark.parametrize(
    ("url", "name"),
    [
        *((f"http://{host}:11434/v1", "ollama") for host in ("localhost", "[::1]", "LOCALHOST.")),
        ("http://0.0.0.0:8080/", "llama-cpp"),
        ("HTTPS://API.OpenAI.com:443/v1", "openai"),
        ("http://127.0.0.2:11434", "127.0.0.2-11434"),
        ("http://localhost:11434/other", "localhost-11434"),
    ],
)
def test_addresses_are_compared_by_what_they_mean(url, name, monkeypatch):
    monkeypatch.setattr(peers, "is_held", lambda *_: False)  # whatever runs on this machine
    assert saved_as(url)[0] == name


@pytest.mark.skipif(not (peers.table() and socket.has_dualstack_ipv6()), reason="Linux and IPv6")
def test_a_server_on_ipv6_alone_is_not_taken_for_one_on_ipv4():
    with socket.create_server(("::1", 0), family=socket.AF_INET6) as listener:
        port = listener.getsockname()[1]
        names = [
            saved_as(f"http://{host}:{port}")[0] for host in ("127.0.0.1", "[::1]", "localhost")
        ]
    assert names[0] != names[1] == names[2]


@pytest.mark.parametrize("host", PRIVATE + PUBLIC)
def test_a_provider_on_this_machine_or_a_private_network_is_private_now_and_from_before(host):
    name, provider = saved_as(f"http://{host}/v1")
    assert (provider.private, provider.local) == (host in PRIVATE, False)

    before = {"baseUrl": provider.base_url, "private": False}
    providers = {name: before, "named": before, "marked": before | {"private": True}}
    SettingsDocument.objects.update(document={"providers": providers})
    [module] = (m.name for m in iter_modules(migrations.__path__) if "private_providers" in m.name)
    import_module(f"{migrations.__name__}.{module}").mend(apps, None)

    after = {name: (p.private, p.local) for name, p in stored.load().settings.providers.items()}
    assert after == {
        name: (host in PRIVATE, False),
        "named": (False, False),
        "marked": (True, True),
    }


def test_what_the_user_said_of_a_provider_stays():
    stored.replace_parts({"providers": {"proxy": {"baseUrl": "http://127.0.0.1:4000"}}})
    name, provider = saved_as("http://localhost:4000/v1")
    assert (name, provider.private) == ("proxy", False)


def test_being_private_changes_no_cache_and_no_price():
    def judged(**marks):
        provider, model = config.Provider(base_url=UPSTREAM, **marks), "claude-sonnet-4-5"
        tariff = prices.tariff(provider, model)
        return caching.lifetime(provider, model), caching.rates(provider, model), tariff

    assert judged(private=True) == judged() != judged(local=True)


@pytest.mark.parametrize(
    ("agent", "reference"), [("opencode", "{env:WHERE}"), ("crush", "$WHERE"), ("qwen", "${WHERE}")]
)
@pytest.mark.parametrize("url", ["@", "http://127.0.0.1:9/@/gate"])
def test_a_variable_in_a_base_url_is_filled_in_or_named(user, agent, reference, url):
    path = own_file(user, agent)
    path.write_text(text := path.read_text().replace(UPSTREAM, url.replace("@", reference)))

    with pytest.raises(CommandError, match="needs the variable WHERE"):
        ctxweb("connect", agent)
    assert path.read_text() == text and not stored.load().settings.providers

    os.environ["WHERE"] = UPSTREAM if url == "@" else "team"
    ctxweb("connect", agent)
    [provider] = stored.load().settings.providers.values()
    assert provider.base_url == url.replace("@", os.environ["WHERE"])


def test_an_unset_variable_of_a_provider_that_is_not_chosen_is_no_obstacle(user):
    urls = {"work": UPSTREAM, "spare": "{env:WHERE}"}
    providers = {name: {"options": {"baseURL": url}} for name, url in urls.items()}
    own_file(user, "opencode").write_text(json.dumps({"model": "work/m", "provider": providers}))
    ctxweb("connect", "opencode")
    assert base_url(user, "opencode").startswith(GATEWAY)


@pytest.mark.parametrize("mode", [0o644, 0o444])
def test_a_hard_link_stays_one(user, mode):
    path, twin = own_file(user, "codex"), user / "dotfiles.toml"
    original = path.read_bytes()
    path.chmod(mode)
    twin.hardlink_to(path)

    ctxweb("connect", "codex")
    assert path.samefile(twin) and GATEWAY in twin.read_text()
    ctxweb("release", "codex")
    assert path.samefile(twin) and twin.read_bytes() == original
    assert twin.stat().st_mode & 0o777 == mode
