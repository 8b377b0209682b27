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
from ctxweb.store.models import KnownModel, SettingsDocument

# A local server may come back with a larger window, and no error would say so.
OVERFLOW_TRUSTED_FOR = timedelta(days=7)
HOSTS_THAT_COUNT_OUTPUT = {"api.deepseek.com", "openrouter.ai"}


@dataclass(frozen=True)
class Windows:
    settings: Settings
    known: dict[tuple[str, str], dict[str, KnownModel]]  # by provider and model, then by source

    def find(self, provider_name: str, model: str) -> Window | None:
        provider = self.settings.all_providers.get(provider_name)
        if provider is None:
            return None
        rows = self.known.get((provider_name, model), {})
        counts_output = urlsplit(provider.base_url).hostname in HOSTS_THAT_COUNT_OUTPUT or any(
            row.counts_output for row in rows.values()
        )
        if (configured := provider.models.get(model)) and configured.context_window:
            return Window(configured.context_window, Source.SETTINGS, counts_output)
        for source in Source:
            row = rows.get(source)
            if row and row.window and not expired(row):
                return Window(row.window, source, counts_output)
        return None

    def models_of(self, provider_name: str) -> list[str]:
        """Every model that the settings, a model list or a request has named."""
        configured = self.settings.all_providers[provider_name].models
        return sorted(
            {*configured, *(model for name, model in self.known if name == provider_name)}
        )


def expired(row: KnownModel) -> bool:
    return row.source == Source.OVERFLOW and row.learned_at < timezone.now() - OVERFLOW_TRUSTED_FOR


def load(settings: Settings, models: Iterable[str] | None = None) -> Windows:
    """One query. `models` narrows it to the models that will be asked for."""
    rows = KnownModel.objects.all()
    known: dict[tuple[str, str], dict[str, KnownModel]] = {}
    for row in rows if models is None else rows.filter(model__in=set(models)):
        known.setdefault((row.provider, row.model), {})[row.source] = row
    return Windows(settings, known)


@transaction.atomic
def learn(
    provider: str, source: Source, sizes: dict[str, int | None], counts_output: bool = False
) -> None:
    SettingsDocument.objects.get_or_create(pk=1)
    SettingsDocument.objects.update(models_revision=F("models_revision") + 1)
    KnownModel.objects.bulk_create(
        [
            KnownModel(
                provider=provider,
                model=model,
                source=source,
                window=size,
                counts_output=counts_output,
            )
            for model, size in sizes.items()
        ],
        update_conflicts=True,
        unique_fields=["provider", "model", "source"],
        update_fields=["window", "counts_output", "learned_at"],
    )
