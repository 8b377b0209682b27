"""The checks of `ctxweb doctor`. They mend nothing and call no provider."""

import os
import sqlite3
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path

from django.conf import settings as django_settings
from django.db import DatabaseError, connection
from django.db.migrations.executor import MigrationExecutor
from django.db.models import Max
from django.utils import timezone

from ctxweb.core.config import PRESETS, InvalidSettings, Settings
from ctxweb.management import connections
from ctxweb.management.findings import Finding
from ctxweb.store import schema, windows
from ctxweb.store import settings as saved_settings
from ctxweb.store.models import Attempt, Session
from ctxweb.upstream import client

LOW_DISK = 500 * 10**6  # bytes
RECENT = timedelta(days=2)  # older sessions and summary calls say little about the set-up


def examine(server_url: str) -> Iterator[Finding]:
    yield data_folder(django_settings.CTXWEB_HOME)
    yield disk_space(django_settings.CTXWEB_HOME)
    if problem := client.problem_in_environment():
        yield Finding("problem", f"{problem}.", "Correct or unset it where the server starts.")
    yield (stored := database())
    if connection.vendor == "sqlite":
        yield from sqlite_build(sqlite3.sqlite_version_info)
    if stored.level == "ok":
        yield from configuration()
    yield from connections.examine(server_url, database_up=stored.level == "ok")


def nearest_existing(path: Path) -> Path:
    return next(each for each in (path, *path.parents) if os.path.lexists(each))


def data_folder(home: Path) -> Finding:
    nearest, elsewhere = nearest_existing(home), "set CTXWEB_HOME to a folder of your own"
    if not os.path.isdir(nearest):  # noqa: PTH112 (Path.is_dir raises where it may not look)
        return Finding("problem", f"{nearest} is not a folder.", f"Move it, or {elsewhere}.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        return Finding("problem", f"You cannot write to {nearest}.", f"Own it, or {elsewhere}.")
    if nearest != home:
        return Finding(
            "note", f"The data folder {home} does not exist yet; the first run makes it."
        )
    if os.name == "posix" and (mode := home.stat().st_mode & 0o777) & 0o077:
        text = f"The data folder {home} is open to other users (mode {mode:o})."
        return Finding("problem", text, "Run `chmod 700` on it: it holds whole conversations.")
    return Finding("ok", f"The data folder is {home}.")


def disk_space(home: Path) -> Finding:
    free = schema.free_space(home)
    if free < LOW_DISK:
        remedy = "Free some space, or set sessions.expireIdleDays in the settings."
        return Finding("problem", f"Only {free / 1e6:.0f} MB of disk space is left.", remedy)
    return Finding("ok", f"{free / 1e9:,.1f} GB of disk space is free.")


def database() -> Finding:
    sqlite, name = connection.vendor == "sqlite", connection.settings_dict["NAME"]
    called = f"The {connection.display_name} database {name}"
    if sqlite and not os.path.lexists(name):
        return Finding("note", "There is no database yet; the first run makes it.")
    restore = "Stop the server, then restore a backup with `ctxweb restore --replace FILE`."
    try:
        migrations = MigrationExecutor(connection)
        damage = sqlite_damage() if sqlite else ""
    except DatabaseError as error:
        remedy = f"Check its owner and mode. If it is damaged: {restore}"
        if not sqlite:
            remedy = "Check CTXWEB_DATABASE_URL, and that PostgreSQL is running."
        elif schema.is_full():
            remedy = "The disk is full. Free some space, and run this again."
        return Finding("problem", f"{called} cannot be read: {error}", remedy)
    loader = migrations.loader
    if damage:
        return Finding("problem", f"{called} is damaged: {damage}", restore)
    if any(key[0] == "store" for key in loader.applied_migrations.keys() - loader.graph.nodes):
        return Finding("problem", f"{called} was made by a newer ctxweb.", "Upgrade ctxweb.")
    if pending := migrations.migration_plan(loader.graph.leaf_nodes()):
        text = f"{called} lacks {len(pending)} of its migrations."
        return Finding("problem", text, "Start or restart `ctxweb serve`, which applies them.")
    return Finding("ok", f"{called} is up to date.")


def sqlite_build(version: tuple[int, ...]) -> Iterator[Finding]:
    """Mended in 3.51.3, and in two older series: sqlite.org/wal.html#walresetbug."""
    if version < {(3, 44): (3, 44, 6), (3, 50): (3, 50, 7)}.get(
        (version[0], version[1]), (3, 51, 3)
    ):
        text = (
            f"SQLite {'.'.join(map(str, version))} has the WAL-reset bug, unless your system "
            "patched it: on rare occasions, it damages a database that several threads write to."
        )
        yield Finding("note", text, "Use a Python with SQLite 3.51.3 or newer, and keep backups.")


def sqlite_damage() -> str:
    with connection.cursor() as cursor:
        cursor.execute("PRAGMA quick_check(1)")
        [verdict] = cursor.fetchone()
    return "" if verdict == "ok" else verdict


def configuration() -> Iterator[Finding]:
    try:
        settings = saved_settings.load().settings
        yield Finding("ok", "The settings are valid.")
        yield from unweighed_folds(settings)
        yield from missing_keys(settings)
        yield from unknown_windows(settings)
        yield from failing_routes(settings)
    except InvalidSettings as error:
        remedy = "Run the version of ctxweb that wrote them, or restore a backup."
        yield Finding("problem", f"The stored settings are invalid: {error}", remedy)
    except DatabaseError as error:
        yield Finding("problem", f"A query failed: {error}", "Restore a backup.")


def unweighed_folds(settings: Settings) -> Iterator[Finding]:
    if settings.rich_indexing.enabled and not settings.rich_indexing.by_price:
        text = "Tiers fire at their ratios, which makes many short sessions dearer than stock."
        remedy = "Run `ctxweb settings use by-price`, so that each fold has to be worth its price."
        if settings.rich_indexing.tiers != PRESETS["Default"]:
            remedy += " That brings the default tiers; `byPrice: true` keeps yours."
        yield Finding("note", text, remedy)


def missing_keys(settings: Settings) -> Iterator[Finding]:
    for route in settings.rich_indexing.models if settings.rich_indexing.enabled else []:
        variable = settings.all_providers[route.provider].api_key_env
        if variable and not os.environ.get(variable, "").strip():
            text = (
                f"The summary route {route} takes its key from {variable}, which is not set here."
            )
            remedy = "Set it where the server starts, or take the route out of the chain."
            yield Finding("problem", text, remedy)


def unknown_windows(settings: Settings) -> Iterator[Finding]:
    known = windows.load(settings)
    used = Session.objects.filter(
        active_at__gte=timezone.now() - RECENT, provider__in=settings.all_providers, unmanaged=False
    ).exclude(model="")
    for provider, model in sorted(used.values_list("provider", "model").distinct()):
        if not known.find(provider, model):
            text = f"The window of {provider}/{model} is unknown: it gets no tiers and no reminder."
            remedy = f"Set providers.{provider}.models.{model}.contextWindow in the settings."
            yield Finding("problem", text, remedy)


def failing_routes(settings: Settings) -> Iterator[Finding]:
    chain = {(route.provider, route.model) for route in settings.rich_indexing.models}
    recent = Attempt.objects.filter(created_at__gte=timezone.now() - RECENT)
    latest = recent.values("provider", "model").annotate(last=Max("pk")).values("last")
    for attempt in Attempt.objects.filter(pk__in=latest).exclude(error="").order_by("pk"):
        if attempt.own_route or (attempt.provider, attempt.model) in chain:
            text = f"The last summary call to {attempt.provider}/{attempt.model} failed: "
            remedy = "Check the provider's address, key and model name, then try Compact now."
            yield Finding("problem", text + attempt.error, remedy)
