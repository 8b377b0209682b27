"""What the page, the API and the command are asked for."""

from datetime import date
from typing import Annotated, Any
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    ValidationInfo,
    field_validator,
)
from pydantic_core import PydanticCustomError

from ctxweb.store import settings
from ctxweb.store.spending import By, Report


def zone_named(name: str) -> ZoneInfo | None:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        return None


def is_a_zone(name: str) -> str:
    if name and not zone_named(name):
        raise PydanticCustomError("zone", "must be a time zone such as Europe/Berlin")
    return name


def day(given: Any) -> Any:
    if not isinstance(given, str):
        return given
    try:
        return date.fromisoformat(given.strip()) if given.strip() else None
    except ValueError:
        raise PydanticCustomError("day", "must be a date such as 2026-12-31") from None


def grouping(given: Any) -> Any:
    return (given.strip().lower() or "day") if isinstance(given, str) else given


Day = Annotated[date | None, BeforeValidator(day)]


class Query(BaseModel):
    by: Annotated[By, BeforeValidator(grouping)] = "day"
    since: Day = Field(None, description="The first day. Without it, from the first call on.")
    until: Day = Field(None, description="The last day, which is included.")
    tz: Annotated[str, AfterValidator(is_a_zone)] = Field(
        "", description="The time zone of the days, such as Europe/Berlin. Else the server's."
    )

    @field_validator("until")
    @classmethod
    def is_in_order(cls, until: date | None, info: ValidationInfo) -> date | None:
        if until and until < (info.data.get("since") or until):
            raise PydanticCustomError("order", "must not be before the first day")
        return until

    def report(self) -> Report:
        zone = zone_named(self.tz) if self.tz else None
        return Report(settings.load().settings, self.since, self.until, zone)
