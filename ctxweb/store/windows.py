"""What is known about each model's window."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta
from urllib.parse import urlsplit

from django.db import transaction
from django.db.models import F
from django.utils import timezone

from ctxweb.core.config import Settings
from ctxweb.core.window import Source, Window
from ctxweb.store.models import KnownModel, Session, SettingsDocument

# A local server may come back with a larger window, and no error would say so.
OVERFLOW_TRUSTED_FOR = timedelta(days=7)
HOSTS_THAT_COUNT_OUTPUT = {"api.deepseek.com", "openrouter.ai"}


@dataclass(frozen=True)
class Windows:
    settings: Settings
    known: dict[tuple[str, str], list[KnownModel]]  # by provider and model

    def find(
        self, provider_name: str, model: str, account: str = "", served: int = 0
    ) -> Window | None:
        """`served` is the largest prompt that the provider has taken from the session."""
        provider = self.settings.all_providers.get(provider_name)
        if provider is None:
            return None
        rows = self.known.get((provider_name, model), [])
        counts_output = urlsplit(provider.base_url).hostname in HOSTS_THAT_COUNT_OUTPUT or any(
            row.counts_output for row in rows
        )
        if (configured := provider.models.get(model)) and configured.context_window:
            return Window(configured.context_window, Source.SETTINGS, counts_output)

        def rank(row: KnownModel) -> tuple[bool, int, bool]:
            """Another caller's limit may not be this one's, so it comes last."""
            order = list(Source).index(Source(row.source))
            return row.account not in ("", account), order, not row.account

        best = min((row for row in rows if holds(row, served)), key=rank, default=None)
        return (
            Window(best.window, Source(best.source), counts_output)
            if best and best.window
            else None
        )

    def of(self, session: Session) -> Window | None:
        found = self.find(session.provider, session.model, session.account, session.largest_served)
        if not found and session.login and session.agent_window:
            found = Window(session.agent_window, Source.AGENT)
        return found and found.within(session.agent_window, session.ceiling)

    def priced_as(self, provider_name: str, model: str) -> str:
        """The model behind a deployment, unless the settings give the deployment a price."""
        provider = self.settings.all_providers.get(provider_name)
        configured = provider.models.get(model) if provider else None
        rows = [] if configured and configured.price else self.known.get((provider_name, model), [])
        return next((row.served_as for row in rows if row.served_as), model)

    def models_of(self, provider_name: str) -> list[str]:
        """Every model that the settings, a model list or a request has named."""
        configured = self.settings.all_providers[provider_name].models
        return sorted(
            {*configured, *(model for name, model in self.known if name == provider_name)}
        )


def holds(row: KnownModel, served: int) -> bool:
    if not row.window or row.source != Source.OVERFLOW:
        return bool(row.window)
    return served <= row.window and row.learned_at > timezone.now() - OVERFLOW_TRUSTED_FOR


def load(settings: Settings, models: Iterable[str] | None = None) -> Windows:
    """One query. `models` narrows it to the models that will be asked for."""
    rows = KnownModel.objects.all()
    known: dict[tuple[str, str], list[KnownModel]] = {}
    for row in rows if models is None else rows.filter(model__in=set(models)):
        known.setdefault((row.provider, row.model), []).append(row)
    return Windows(settings, known)


@transaction.atomic
def learn(
    provider: str,
    source: Source,
    sizes: dict[str, int | None],
    counts_output: bool = False,
    account: str = "",
    served_as: str = "",
) -> None:
    SettingsDocument.objects.get_or_create(pk=1)
    SettingsDocument.objects.update(models_revision=F("models_revision") + 1)
    KnownModel.objects.bulk_create(
        [
            KnownModel(
                provider=provider,
                model=model,
                source=source,
                account=account,
                window=size,
                counts_output=counts_output,
                served_as=served_as,
            )
            for model, size in sizes.items()
        ],
        update_conflicts=True,
        unique_fields=["provider", "model", "source", "account"],
        update_fields=["window", "counts_output", "served_as", "learned_at"],
    )
