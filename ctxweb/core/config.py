"""The settings document. Each rule is written here once, for the page, the API and YAML."""

from collections.abc import Mapping
from decimal import Decimal, InvalidOperation
from itertools import pairwise
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic.alias_generators import to_camel
from pydantic_core import PydanticCustomError

MAX_ROUTES = 4


def broken(rule: str, *where: str | int) -> PydanticCustomError:
    """A broken rule, reported at `where` below the value that is being checked."""
    return PydanticCustomError("rule", "{rule}", {"rule": rule, "where": where})


def any_case(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def number(value: object) -> object:
    if isinstance(value, bool):
        raise broken("must be a number")
    return value


def percentage(value: object) -> object:
    if isinstance(value, str) and value.strip().endswith("%"):
        try:
            return float(Decimal(value.strip()[:-1]) / 100)
        except (InvalidOperation, ArithmeticError, ValueError):
            raise broken("must be a number such as 0.3 or 30%") from None
    return number(value)


def share(value: float) -> float:
    if not 0 < value <= 1:
        raise broken("must be above 0 and at most 1, such as 0.3 or 30%")
    return value


def base_url(value: str) -> str:
    try:
        url = urlsplit(value)
        valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        valid = False
    if not valid or not value.isprintable() or " " in value:
        raise broken("must be an http:// or https:// address")
    if url.username or url.password or url.query or url.fragment:
        raise broken("must hold no user name, password, query or fragment")
    # Agents add /v1 themselves, so a pasted one would be doubled.
    return value.rstrip("/").removesuffix("/v1")


def printable(value: str) -> str:
    if not value.isprintable():
        raise broken("must hold no control characters")
    return value


def variable_name(value: str) -> str:
    if value and not (value.isascii() and value.isidentifier()):
        raise broken("must name an environment variable, such as EXAMPLE_KEY, not hold the key")
    return value


LawName = Literal["gentle", "standard", "consolidating", "maximum"]
ProtocolName = Literal["chat", "messages", "responses"]
Effort = Literal["default", "none", "minimal", "low", "medium", "high", "xhigh", "max"]
Ratio = Annotated[float, BeforeValidator(percentage), AfterValidator(share)]
Count = Annotated[int, Field(ge=1, le=2_000_000_000), BeforeValidator(number)]
ProviderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*$", max_length=64)]
ModelName = Annotated[str, Field(min_length=1, max_length=200), AfterValidator(printable)]


class Section(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        populate_by_name=True,
        serialize_by_alias=True,
        extra="forbid",
        frozen=True,
        str_strip_whitespace=True,
    )


class Tier(Section):
    ratio: Ratio
    retain_ratio: Ratio
    law: Annotated[LawName, BeforeValidator(any_case)]

    @model_validator(mode="after")
    def keeps_less_than_it_holds(self) -> Self:
        if self.retain_ratio >= self.ratio:
            raise broken(f"must be below the tier's ratio ({self.ratio:g})", "retainRatio")
        return self


def tier_table(*ratios: tuple[float, float]) -> list[Tier]:
    laws: list[LawName] = ["gentle", "standard", "consolidating", "maximum"]
    return [
        Tier(ratio=ratio, retain_ratio=keep, law=law)
        for (ratio, keep), law in zip(ratios, laws, strict=True)
    ]


PRESETS = {
    "Default": tier_table((0.3, 0.12), (0.5, 0.1), (0.7, 0.08), (0.9, 0.05)),
    "Economy": tier_table((0.3, 0.12), (0.35, 0.1), (0.4, 0.08), (0.45, 0.06)),
}
STOCK_TIER = Tier(ratio=0.8, retain_ratio=0.16, law="standard")


class Route(Section):
    provider: ProviderName
    model: ModelName
    reasoning_effort: Annotated[Effort, BeforeValidator(any_case)] = "default"

    def __str__(self) -> str:
        return f"{self.provider}/{self.model}"


class RichIndexing(Section):
    enabled: bool = True
    tiers: list[Tier] = Field(PRESETS["Default"], min_length=1, max_length=12)
    models: list[Route] = Field([], max_length=MAX_ROUTES)
    max_tokens: Count = 8192

    @field_validator("tiers")
    @classmethod
    def ratios_increase(cls, tiers: list[Tier]) -> list[Tier]:
        for row, (lower, upper) in enumerate(pairwise(tiers), 1):
            if upper.ratio <= lower.ratio:
                raise broken(f"must be above the tier before it ({lower.ratio:g})", row, "ratio")
        return tiers

    @property
    def ladder(self) -> list[Tier]:
        """The tiers in force: switched off, compaction falls back to the stock policy."""
        return self.tiers if self.enabled else [STOCK_TIER]


class Reminder(Section):
    enabled: bool = True
    every_steps: Count = 20
    include_subagents: bool = True


class ModelLimits(Section):
    context_window: Count


class Provider(Section):
    base_url: Annotated[str, Field(max_length=2000), AfterValidator(base_url)]
    protocol: Annotated[ProtocolName, BeforeValidator(any_case)] = "chat"
    api_key_env: Annotated[str, Field(max_length=100), AfterValidator(variable_name)] | None = None
    private: bool = False
    models: dict[ModelName, ModelLimits] = {}


BUILT_IN_PROVIDERS = {
    "anthropic": Provider(
        base_url="https://api.anthropic.com", protocol="messages", api_key_env="ANTHROPIC_API_KEY"
    ),
    "openai": Provider(
        base_url="https://api.openai.com", protocol="responses", api_key_env="OPENAI_API_KEY"
    ),
    "deepseek-official": Provider(
        base_url="https://api.deepseek.com", api_key_env="DEEPSEEK_API_KEY"
    ),
    "openrouter": Provider(base_url="https://openrouter.ai/api", api_key_env="OPENROUTER_API_KEY"),
    "ollama": Provider(base_url="http://127.0.0.1:11434", private=True),
    "llama-cpp": Provider(base_url="http://127.0.0.1:8080", private=True),
}


class Retention(Section):
    expire_idle_days: Annotated[Count, Field(le=36_500)] | None = None


class Settings(Section):
    rich_indexing: RichIndexing = Field(RichIndexing(), alias="rich-indexing")
    reminder: Reminder = Field(Reminder(), alias="context-window-reminder")
    providers: dict[ProviderName, Provider] = {}
    sessions: Retention = Retention()

    @field_validator("providers", mode="before")
    @classmethod
    def over_the_built_in_ones(cls, given: object) -> object:
        if not isinstance(given, dict):
            return given
        return {
            name: BUILT_IN_PROVIDERS[name].model_dump() | fields
            if name in BUILT_IN_PROVIDERS and isinstance(fields, dict)
            else fields
            for name, fields in given.items()
        }

    @model_validator(mode="after")
    def routes_name_providers(self) -> Self:
        for row, route in enumerate(self.rich_indexing.models):
            if route.provider not in self.all_providers:
                rule = f"must be one of {', '.join(self.all_providers)}"
                raise broken(rule, "rich-indexing", "models", row, "provider")
        return self

    @property
    def all_providers(self) -> dict[str, Provider]:
        return BUILT_IN_PROVIDERS | self.providers


class InvalidSettings(ValueError):
    """`problems` maps each bad field, such as `rich-indexing.tiers.1.ratio`, to its rule."""

    def __init__(self, problems: Mapping[str, str]) -> None:
        super().__init__("; ".join(f"{field}: {rule}" for field, rule in problems.items()))
        self.problems = dict(problems)


def validate(document: Any) -> Settings:
    try:
        return Settings.model_validate(document)
    except ValidationError as error:
        problems = {}
        for problem in error.errors():
            path = (*problem["loc"], *problem.get("ctx", {}).get("where", ()))
            unknown = problem["type"] == "extra_forbidden"
            rule = "is not a setting" if unknown else problem["msg"]
            problems[".".join(map(str, path)) or "settings"] = rule.replace("Input should", "must")
        raise InvalidSettings(problems) from None
