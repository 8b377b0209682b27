import signal
from argparse import ArgumentParser
from importlib.metadata import version
from typing import Any

import httpx
from django.core.management.base import CommandError
from django.core.management.commands import check as system_check

from ctxweb.check import trial
from ctxweb.core import prices
from ctxweb.core.config import BUILT_IN_PROVIDERS, Provider
from ctxweb.core.errors import Refused
from ctxweb.management import base
from ctxweb.protocols import PROTOCOLS
from ctxweb.store import settings
from ctxweb.upstream import keys


class Command(base.Command):
    help = "Plays a tiny conversation through a gateway, and reports what the provider accepted."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("provider", help="its name in the settings, such as anthropic")
        parser.add_argument("model")
        parser.add_argument("--protocol", choices=PROTOCOLS, help="default: the provider's")
        parser.add_argument("--yes", "-y", action="store_const", const=True, help="do not ask")

    def run_from_argv(self, argv: list[str]) -> None:
        """Without a provider it is Django's command of the same name."""
        if all(each.startswith("-") and each not in ("-h", "--help") for each in argv[2:]):
            system_check.Command().run_from_argv(argv)
            self.stderr.write("To try a provider, run: ctxweb check PROVIDER MODEL", str)
        else:
            super().run_from_argv(argv)

    def handle(
        self, *, provider: str, model: str, protocol: str | None, yes: bool | None, **options: Any
    ) -> None:
        chosen = provider_named(provider)
        chosen = chosen.model_copy(update={"protocol": protocol or chosen.protocol})
        key = key_of(chosen)
        self.stdout.write(f"This makes about 8 calls to {chosen.base_url}. {cost(chosen, model)}")
        if not self.agrees(yes, "Go on?"):
            raise CommandError("nothing was sent; --yes goes on without asking")

        # The report may be pasted in public, so it names no address of the user's.
        usual = BUILT_IN_PROVIDERS.get(provider)
        where = provider if usual and usual.base_url == chosen.base_url else "a custom address"
        self.tell(["", f"ctxweb {version('ctxweb')}: {model} at {where}, over {chosen.protocol}"])
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # its gateway must end with it
        try:
            failed = list(map(self.show, trial.run(chosen, model, key))).count("failed")
        except (Refused, httpx.HTTPError) as error:
            raise CommandError("its own gateway did not start, or stopped answering") from error
        except KeyboardInterrupt:
            raise CommandError("stopped") from None
        if failed:
            raise CommandError(f"{failed} check{'s' * (failed > 1)} failed")

    def show(self, finding: trial.Finding) -> str:
        styles = {"ok": self.style.SUCCESS, "note": self.style.WARNING, "failed": self.style.ERROR}
        text = "".join(filter(str.isprintable, finding.text))  # it must not steer the terminal
        verdict = styles[finding.verdict](f"{finding.verdict:8}")
        self.stdout.write(f"{verdict}{finding.topic:17}{text}")
        self.stdout.flush()
        return finding.verdict


def provider_named(name: str) -> Provider:
    providers = settings.load().settings.all_providers
    if name not in providers:
        raise CommandError(f"unknown provider {name!r}; the settings have {', '.join(providers)}")
    return providers[name]


def key_of(provider: Provider) -> str:
    key = keys.configured_key(provider)
    if reason := keys.missing_key(provider):
        raise CommandError(reason)
    if keys.is_login({}, provider.base_url):
        raise CommandError("ctxweb makes no call of its own to a subscription's address")
    if not (key.isascii() and key.isprintable()):
        raise CommandError(f"{provider.api_key_env} holds characters that no key has")
    return key


def cost(provider: Provider, model: str) -> str:
    usage = trial.LIKELY_USAGE
    size = f"They take about {usage.prompt:,} tokens in and {usage.output:,} out"
    if (dollars := prices.tariff(provider, model).cost(usage)) is None:
        return f"{size}, at a price that ctxweb does not know."
    if not dollars:
        return f"{size}, and cost nothing."
    return f"{size}, which is likely to cost ${max(dollars, 0.01):.2f} or less."
