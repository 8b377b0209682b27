"""What the user has typed into a card. A draft holds text and has no rules: those are in config."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from ctxweb import takeover
from ctxweb.core import config
from ctxweb.core.phrases import phrase


class Typed(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        serialize_by_alias=True,
        coerce_numbers_to_str=True,
        str_strip_whitespace=True,
    )


class Draft(Typed):
    card: ClassVar[str]
    key: ClassVar[str]  # the top-level key of the document that the card edits

    @classmethod
    def shown(cls, settings: config.Settings) -> Any:
        return settings.model_dump(mode="json")[cls.key]

    @classmethod
    def stored(cls, part: Any) -> Any:
        return part

    @classmethod
    def of(cls, part: Any) -> Self:
        return cls.model_validate(part)

    def part(self) -> Any:
        return self.model_dump()

    def refilled(self, part: Any) -> Self:
        """The card with other values, laid out as the user left it."""
        return self.of(part)

    def edit(self, action: str) -> str:
        """Does what one of the card's buttons says, and names the field that gets the focus."""
        raise ValueError(action)

    def in_use(self, settings: config.Settings) -> dict[str, str]:
        """A problem for each thing that the draft leaves out although another card needs it."""
        return {}


class TierRow(Typed):
    ratio: str = ""
    retain_ratio: str = ""
    law: str = "maximum"


class RouteRow(Typed):
    provider: str = ""
    model: str = ""
    reasoning_effort: str = "default"


class Compaction(Draft):
    card, key = "compaction", "rich-indexing"

    enabled: bool = False
    tiers: list[TierRow] = []
    models: list[RouteRow] = []
    max_tokens: str = ""
    by_price: bool = False
    summaries: bool = False

    def edit(self, action: str) -> str:
        match action.split():
            case ["preset", name]:
                self.tiers = [TierRow(**tier.model_dump()) for tier in config.PRESETS[name]]
            case ["add-tier"]:
                self.tiers.append(TierRow())
                return f"tiers.{len(self.tiers) - 1}.ratio"
            case ["remove-tier", row]:
                del self.tiers[int(row)]
                return f"tiers.{max(int(row) - 1, 0)}.ratio"
            case ["add-route"]:
                self.models.append(RouteRow())
                return f"models.{len(self.models) - 1}.provider"
            case ["remove-route", row]:
                del self.models[int(row)]
                return f"models.{max(int(row) - 1, 0)}.provider"
            case ["move-route", row, to]:
                self.models.insert(int(to), self.models.pop(int(row)))
                return f"models.{to}.provider"
            case _:
                raise ValueError(action)
        return ""


class Reminder(Draft):
    card, key = "reminder", "context-window-reminder"

    enabled: bool = False
    every_steps: str = ""
    include_subagents: bool = False


class Retention(Draft):
    card, key = "retention", "sessions"

    expire_idle_days: str | None = ""

    def part(self) -> Any:
        return {"expireIdleDays": self.expire_idle_days or None}


class PriceRow(Typed):
    input: str = ""
    output: str = ""
    cache_read: str = ""
    cache_write: str = ""


class ModelRow(Typed):
    name: str = ""
    context_window: str = ""
    price: PriceRow = PriceRow()

    def part(self) -> dict[str, Any]:
        price = filled(self.price.model_dump())
        return filled({"contextWindow": self.context_window, "price": price})


class ProviderRow(Typed):
    name: str = ""
    base_url: str = ""
    protocol: str = "chat"
    api_key_env: str | None = ""
    private: bool = False
    local: bool = False
    cache_seconds: str = ""
    models: list[ModelRow] = []
    open: bool = False

    def part(self) -> dict[str, Any]:
        return self.model_dump(exclude={"name", "open"}) | {
            "apiKeyEnv": self.api_key_env or None,
            "cacheSeconds": self.cache_seconds or None,
            "models": {row.name: row.part() for row in self.models},
        }


class Providers(Draft):
    card, key = "providers", "providers"

    rows: list[ProviderRow] = []

    @classmethod
    def shown(cls, settings: config.Settings) -> Any:
        return {name: provider.model_dump() for name, provider in settings.all_providers.items()}

    @classmethod
    def stored(cls, part: Any) -> Any:
        """A built-in provider that is as it came is left out, so that it follows new releases."""
        built_in = cls.shown(config.Settings())
        return {name: fields for name, fields in part.items() if fields != built_in.get(name)}

    @classmethod
    def of(cls, part: Any) -> Self:
        rows = [fields | {"models": named(fields["models"])} for fields in named(part)]
        return cls.model_validate({"rows": rows})

    def part(self) -> Any:
        problems = repeats(self.key, self.rows)
        for row in self.rows:
            problems |= repeats(f"{self.key}.{row.name}.models", row.models)
        if problems:
            raise config.InvalidSettings(problems)
        return {row.name: row.part() for row in self.rows}

    def in_use(self, settings: config.Settings) -> dict[str, str]:
        kept = {row.name for row in self.rows} | set(config.BUILT_IN_PROVIDERS)
        rule = phrase("is in the model chain: take it out there before you remove or rename it")
        chain = (route.provider for route in settings.rich_indexing.models)
        chained = {f"{self.key}.{name}": rule for name in chain if name not in kept}
        return chained | takeover.cut_offs(settings, kept)

    def refilled(self, part: Any) -> Self:
        draft = self.of(part)
        opened = {row.name for row in self.rows if row.open}
        for row in draft.rows:
            row.open = row.name in opened
        return draft

    def edit(self, action: str) -> str:
        match action.split(" ", 2):
            case ["add-provider"]:
                self.rows.append(ProviderRow(open=True))
                return f"rows.{len(self.rows) - 1}.name"
            case ["remove-provider", row]:
                del self.rows[int(row)]
            case ["restore-provider", row]:
                name = self.rows[int(row)].name
                built_in = config.BUILT_IN_PROVIDERS[name].model_dump()
                self.rows[int(row)] = self.of({name: built_in}).rows[0]
                self.rows[int(row)].open = True
                return f"rows.{row}.baseUrl"
            case ["add-model", row, *model]:
                models = self.rows[int(row)].models
                models.append(ModelRow(name="".join(model)))
                first_blank = "contextWindow" if model else "name"
                return f"rows.{row}.models.{len(models) - 1}.{first_blank}"
            case ["remove-model", row, model]:
                del self.rows[int(row)].models[int(model)]
            case _:
                raise ValueError(action)
        return ""


def filled(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}


def named(by_name: dict[str, Any]) -> list[dict[str, Any]]:
    return [fields | {"name": name} for name, fields in by_name.items()]


def repeats(path: str, rows: Sequence[ProviderRow | ModelRow]) -> dict[str, str]:
    counts = Counter(row.name for row in rows if row.name)
    return {
        f"{path}.{name}": phrase("is listed twice") for name, count in counts.items() if count > 1
    }


KINDS: dict[str, type[Draft]] = {
    kind.card: kind for kind in (Compaction, Reminder, Providers, Retention)
}
