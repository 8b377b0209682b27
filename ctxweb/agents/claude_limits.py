"""When Claude Code compacts by itself.

Its settings decide that, and a request does not show them, so `run` and `connect` state them in a
header: `window`, a model's name for a window of its own, `percent`, and `alone` for the window
that it would have without ctxweb.
"""

import re
from collections.abc import Mapping, Sequence
from urllib.parse import parse_qsl, urlencode

from ctxweb.agents.clouds import Variables, claude_clouds, is_on
from ctxweb.agents.setup import Document, Values, last_option, lookup, members
from ctxweb.core import model_names
from ctxweb.protocols.models import claude_version

HEADER = "x-ctxweb-agent-limits"
SETTING, VARIABLE = "autoCompactWindow", "CLAUDE_CODE_AUTO_COMPACT_WINDOW"
LEAST, SMALL, WITHOUT_TELEMETRY, LARGE = 100_000, 200_000, 400_000, 1_000_000
FIRST_LARGE = (4, 7)
RESERVE, FOR_THE_SUMMARY = 33_000, 20_000  # tokens; the second is a part of the first
TELEMETRY_OFF = (
    *("DISABLE_TELEMETRY", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"),
    *("DISABLE_GROWTHBOOK", "DO_NOT_TRACK"),
)
SIZE = re.compile(r"(\d{1,9}(?:\.\d+)?)([km]?)")

Limits = dict[str, int]


def size_in(value: object) -> int:
    """From 500000, 500k, 500 or 0.5M; 0 for anything else."""
    if not (found := SIZE.fullmatch(str(value).strip().lower())):
        return 0
    size = float(found[1]) * {"": 1, "k": 1_000, "m": 1_000_000}[found[2]]
    return min(max(round(size * 1_000 if size <= 1_000 else size), LEAST), LARGE)


def chosen(settings: Document, env: Variables, arguments: Sequence[str], usual: int) -> Limits:
    """The windows that the user has set."""
    if digits := re.match(r"\s*(\d{1,9})", str(env.get(VARIABLE))):  # here 200k is 200
        return {"window": min(max(int(digits[1]), LEAST), LARGE)}
    if option := last_option(arguments, "--autocompact"):
        return {"window": size_in(option) or usual}
    models = members(settings.get("modelSettings"))
    sizes = {key_of(model): size_in(lookup(own, SETTING)) for model, own in models.items()}
    sizes["window"] = size_in(settings.get(SETTING))
    return {name: size for name, size in sizes.items() if size}


def settle(settings: Document, env: Variables, arguments: Sequence[str]) -> tuple[Values, str]:
    """What ctxweb sets, and the header's value. The user's choices stand."""
    is_quiet = claude_clouds(env) or any(is_on(env, name) for name in TELEMETRY_OFF)
    usual = WITHOUT_TELEMETRY if is_quiet else LARGE
    limits = chosen(settings, env, arguments, usual)
    if settings.get(SETTING) == LARGE and "alone=" in str(env.get("ANTHROPIC_CUSTOM_HEADERS")):
        limits = chosen(settings | {SETTING: None}, env, arguments, usual)  # `connect` wrote it
    values: Values = {} if settings.get("idleCompaction") else {("idleCompaction",): False}
    if limits in ({}, {"window": LARGE}):
        values[(SETTING,)] = LARGE
    limits = {"window": usual} | limits if limits else {"alone": usual}
    if is_on(env, "CLAUDE_CODE_DISABLE_1M_CONTEXT"):
        limits = {name: min(size, SMALL) for name, size in ({"window": SMALL} | limits).items()}
    if share := re.match(r"\s*([1-9]\d?)\b", str(env.get("CLAUDE_AUTOCOMPACT_PCT_OVERRIDE"))):
        limits["percent"] = int(share[1])
    for name in ("window", "alone"):
        if limits.get(name) == LARGE:  # it goes without saying
            del limits[name]
    return values, urlencode(limits)


def key_of(model: str) -> str:
    return re.sub(r"-\d{8}$|\[1m]", "", model_names.plain(model))


def window_of(model: str, headers: Mapping[str, str], alone: bool = False) -> int:
    stated = parse_qsl(headers.get(HEADER, ""))
    limits = {name: int(size) for name, size in stated if re.fullmatch("[0-9]{1,9}", size)}
    version = claude_version(model)
    is_older = version is not None and version < FIRST_LARGE
    size = SMALL if is_older and "context-1m" not in headers.get("anthropic-beta", "") else LARGE
    size = min(size, limits.get(key_of(model)) or limits.get("window") or size)
    if alone and version and not is_older:
        size = min(size, limits.get("alone") or size)
    if percent := limits.get("percent"):  # the window that has the same trigger
        size = min(size, (size - FOR_THE_SUMMARY) * percent // 100 + RESERVE)
    return size
