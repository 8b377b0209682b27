"""The settings document. Each rule is written here once, for the page, the API and YAML."""

import re
import unicodedata
from collections.abc import Callable, Mapping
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
    WrapValidator,
    field_validator,
    model_validator,
)
from pydantic.alias_generators import to_camel
from pydantic_core import ErrorDetails, PydanticCustomError

from ctxweb.core.errors import Invalid
from ctxweb.core.phrases import phrase

MAX_ROUTES = 4
MAX_TIERS = 12


def broken(rule: str, *where: str | int) -> PydanticCustomError:
    """A broken rule, reported at `where` below the value that is being checked."""
    return PydanticCustomError("rule", "{rule}", {"rule": rule, "where": where})


def any_case(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def number(value: object) -> object:
    """A Chinese keyboard gives full-width digits and signs."""
    if isinstance(value, bool):
        raise broken(phrase("must be a number"))
    return unicodedata.normalize("NFKC", value) if isinstance(value, str) else value


def whole_number(value: object) -> object:
    """Takes 200,000 as the pages print it. Pydantic would read 200.000 as 200."""
    if not isinstance(value := number(value), str):
        return value
    if re.fullmatch(r"\d{1,3}(,\d{3})+", value.strip()):
        return value.replace(",", "")
    if re.fullmatch(r"\d{1,3}\.\d{3}", value.strip()):
        raise broken(phrase("must be a whole number, without a point"))
    return value


def percentage(value: object) -> object:
    if isinstance(value := number(value), str) and value.strip().endswith("%"):
        try:
            return float(Decimal(value.strip()[:-1]) / 100)
        except (InvalidOperation, ArithmeticError, ValueError):
            raise broken(phrase("must be a number such as 0.3 or 30%")) from None
    return value


def dollars(value: object, checked: Callable[[object], float]) -> float:
    value = number(value)
    try:
        return checked(value.strip().removeprefix("$") if isinstance(value, str) else value)
    except ValidationError:
        raise broken(phrase("must be US dollars a million tokens, such as 3 or 0.25")) from None


def share(value: float) -> float:
    if not 0 < value <= 1:
        raise broken(phrase("must be above 0 and at most 1, such as 0.3 or 30%"))
    return value


def base_url(value: str) -> str:
    try:
        url = urlsplit(value)
        valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        valid = False
    if not valid or not value.isprintable() or " " in value:
        raise broken(phrase("must be an http:// or https:// address"))
    if "@" in url.netloc or "?" in value or "#" in value:
        raise broken(phrase("must hold no user name, password, query or fragment"))
    # Agents add /v1 themselves, so a pasted one would be doubled.
    return value.rstrip("/").removesuffix("/v1")


def printable(value: str) -> str:
    if not value.isprintable():
        raise broken(phrase("must hold no control characters"))
    return value


def provider_name(value: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}", value):
        raise broken(phrase("must be a letter or digit, then up to 63 letters, digits, - . or _"))
    return value


def variable_name(value: str) -> str:
    looks_like_a_key = re.search(r"[A-Za-z0-9]{28}", value)
    if value and (looks_like_a_key or not (value.isascii() and value.isidentifier())):
        raise broken(
            phrase("must name an environment variable, such as EXAMPLE_KEY, not hold the key")
        )
    return value


LawName = Literal["gentle", "standard", "consolidating", "maximum"]
ProtocolName = Literal["chat", "messages", "responses", "gemini", "vertex", "bedrock"]
Effort = Literal["default", "none", "minimal", "low", "medium", "high", "xhigh", "max"]
Ratio = Annotated[float, BeforeValidator(percentage), AfterValidator(share)]
Count = Annotated[int, Field(ge=1, le=2_000_000_000), BeforeValidator(whole_number)]
Days = Annotated[int, Field(ge=1, le=36_500), BeforeValidator(whole_number)]
Seconds = Annotated[int, Field(ge=1, le=30 * 86_400), BeforeValidator(whole_number)]
Dollars = Annotated[float, Field(ge=0, le=100_000), WrapValidator(dollars)]
ProviderName = Annotated[str, AfterValidator(provider_name)]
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
            raise broken(
                phrase("must be below the tier's ratio ({ratio:g})", ratio=self.ratio),
                "retainRatio",
            )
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
    tiers: list[Tier] = Field(PRESETS["Default"], min_length=1, max_length=MAX_TIERS)
    models: list[Route] = Field([], max_length=MAX_ROUTES)
    max_tokens: Count = 8192
    by_price: bool = True  # fold when that is worth its price; false: at the tiers' ratios
    summaries: bool = True  # false: no model is called, and every checkpoint is model-free

    @field_validator("models", mode="before")
    @classmethod
    def may_be_left_blank(cls, given: object) -> object:
        return [] if given is None else given

    @field_validator("tiers")
    @classmethod
    def ratios_increase(cls, tiers: list[Tier]) -> list[Tier]:
        for row, (lower, upper) in enumerate(pairwise(tiers), 1):
            if upper.ratio <= lower.ratio:
                raise broken(
                    phrase("must be above the tier before it ({ratio:g})", ratio=lower.ratio),
                    row,
                    "ratio",
                )
        return tiers

    @property
    def ladder(self) -> list[Tier]:
        """The tiers in force: switched off, compaction falls back to the stock policy."""
        return self.tiers if self.enabled else [STOCK_TIER]


class Reminder(Section):
    enabled: bool = True
    every_steps: Count = 20
    include_subagents: bool = True


def is_unset(value: object) -> bool:
    return value is None


class Price(Section):
    """US dollars a million tokens. A cache price that is left out is the input's."""

    input: Dollars
    output: Dollars
    cache_read: Dollars | None = Field(None, exclude_if=is_unset)
    cache_write: Dollars | None = Field(None, exclude_if=is_unset)


class ModelLimits(Section):
    context_window: Count | None = Field(None, exclude_if=is_unset)
    price: Price | None = Field(None, exclude_if=is_unset)

    @model_validator(mode="after")
    def says_something(self) -> Self:
        if self.context_window is None and self.price is None:
            raise broken(phrase("is required"), "contextWindow")
        return self


class Provider(Section):
    base_url: Annotated[str, Field(max_length=2000), AfterValidator(base_url)]
    protocol: Annotated[ProtocolName, BeforeValidator(any_case)] = "chat"
    api_key_env: Annotated[str, Field(max_length=100), AfterValidator(variable_name)] | None = None
    private: bool = False  # no other provider summarises its conversations
    local: bool = False  # it runs the model itself: for free, at its own size, with a lasting cache
    cache_seconds: Seconds | None = Field(None, exclude_if=is_unset)
    models: dict[ModelName, ModelLimits] = {}

    @field_validator("models", mode="before")
    @classmethod
    def may_be_left_blank(cls, given: object) -> object:
        return {} if given is None else given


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
    "gemini": Provider(
        base_url="https://generativelanguage.googleapis.com",
        protocol="gemini",
        api_key_env="GEMINI_API_KEY",
    ),
    "ollama": Provider(base_url="http://127.0.0.1:11434", private=True, local=True),
    "llama-cpp": Provider(base_url="http://127.0.0.1:8080", private=True, local=True),
}


class Retention(Section):
    expire_idle_days: Days | None = None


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
                names = ", ".join(self.all_providers)
                rule = phrase(
                    "must be one of {names}, not {name}", names=names, name=route.provider
                )
                raise broken(rule, "rich-indexing", "models", row, "provider")
        return self

    @property
    def all_providers(self) -> dict[str, Provider]:
        return BUILT_IN_PROVIDERS | self.providers


class InvalidSettings(Invalid):
    """`problems` maps each bad field, such as `rich-indexing.tiers.1.ratio`, to its rule."""

    def __init__(self, problems: Mapping[str, str]) -> None:
        super().__init__("; ".join(f"{field}: {rule}" for field, rule in problems.items()))
        self.problems = dict(problems)


# Pydantic's own rules, in the voice of ours.
WORDING = {
    "bool_parsing": phrase("must be true or false"),
    "bool_type": phrase("must be true or false"),
    "dict_type": phrase("must be a mapping of names to values"),
    "extra_forbidden": phrase("is not a setting"),
    "float_parsing": phrase("must be a number such as 0.3 or 30%"),
    "float_type": phrase("must be a number such as 0.3 or 30%"),
    "greater_than_equal": phrase("must be at least {ge:,}"),
    "int_from_float": phrase("must be a whole number"),
    "int_parsing": phrase("must be a whole number"),
    "int_type": phrase("must be a whole number"),
    "less_than_equal": phrase("must be at most {le:,}"),
    "list_type": phrase("must be a list"),
    "missing": phrase("is required"),
    "model_type": phrase("must be a mapping of names to values"),
    "string_too_long": phrase("must be at most {max_length:,} characters long"),
    "string_too_short": phrase("must not be empty"),
    "string_type": phrase("must be text"),
    "too_long": phrase("must have at most {max_length} rows"),
    "too_short": phrase("must have at least {min_length} row"),
}


def describe(problem: ErrorDetails) -> tuple[str, str]:
    context = problem.get("ctx", {})
    path = [str(step) for step in (*problem["loc"], *context.get("where", ())) if step != "[key]"]
    rule = problem["msg"].replace("Input should", "must")
    if problem["type"] in WORDING:
        rule = phrase(WORDING[problem["type"]], **context)
    elif problem["type"] == "literal_error":
        others, _, last = context["expected"].rpartition(" or ")
        rule = phrase("must be {others} or {last}", others=others, last=last)
    elif problem["type"] == "rule":
        rule = context["rule"]
    return ".".join(path) or "settings", rule


def validate(document: Any) -> Settings:
    try:
        return Settings.model_validate(document)
    except ValidationError as error:
        raise InvalidSettings(dict(map(describe, error.errors()))) from None


def amend(settings: Settings, parts: Any) -> Settings:
    """The settings with the top-level keys in `parts` replaced."""
    return validate(settings.model_dump(mode="json") | parts if isinstance(parts, dict) else parts)
