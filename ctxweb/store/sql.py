"""For the few queries that each step runs: the ORM takes far longer to write one than to run it.

With the ORM in place of `first` and `save`, planning and recording a step of 400 kB took 8.0 ms of
CPU against 4.4. What is not on the way of every step uses the ORM.
"""

import json
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC
from functools import cache
from typing import Any, TypeVar

from django.db import DEFAULT_DB_ALIAS, connection, connections, transaction
from django.db.models import DateTimeField, Field, JSONField, Model

Row = TypeVar("Row", bound=Model)

PLAIN = {int, float, str, bool, type(None)}  # what a driver takes as it is

_writer = threading.Lock()


def rows(query: str, *values: Any) -> list[tuple[Any, ...]]:
    with connection.cursor() as cursor:
        cursor.execute(query, values)
        return cursor.fetchall() if cursor.description else []


def row(query: str, *values: Any) -> tuple[Any, ...] | None:
    return next(iter(rows(query, *values)), None)


def many(query: str, value_lists: Sequence[Sequence[Any]]) -> None:
    with connection.cursor() as cursor:
        cursor.executemany(query, value_lists)


def value(query: str, *values: Any) -> Any:
    found = row(query, *values)
    return found[0] if found else None


def update(query: str, *values: Any) -> bool:
    """Whether it changed a row."""
    with queued(), connection.cursor() as cursor:
        cursor.execute(query, values)
        return cursor.rowcount > 0


def insert(query: str, values: Sequence[Any]) -> int:
    """The new row's id. Debian 11 and RHEL 9 have an SQLite without RETURNING."""
    if connection.vendor == "postgresql":
        return value(f"{query} RETURNING id", *values)
    with connection.cursor() as cursor:
        cursor.execute(query, values)
        return cursor.lastrowid


def columns(fields: "Sequence[Field[Any, Any]]") -> str:
    return ", ".join(f'"{field.column}"' for field in fields)


@cache
def reading(model: type[Model]) -> tuple[str, list[tuple[int, Callable[[Any], Any]]]]:
    """The start of a model's SELECT, and how to read the columns that a driver leaves raw."""
    fields = model._meta.concrete_fields
    readers: list[tuple[int, Callable[[Any], Any]]] = []
    for at, field in enumerate(fields):
        if isinstance(field, DateTimeField):  # SQLite keeps no zone
            readers.append((at, lambda time: time if time.tzinfo else time.replace(tzinfo=UTC)))
        elif isinstance(field, JSONField):
            readers.append((at, json.loads))
        elif convert := getattr(field, "from_db_value", None):
            readers.append((at, lambda raw, convert=convert: convert(raw, None, connection)))  # type: ignore[misc]
    return f"SELECT {columns(fields)} FROM {model._meta.db_table}", readers


def every(model: type[Row], condition: str, *values: Any) -> list[Row]:
    select, readers = reading(model)
    found = list(map(list, rows(f"{select} WHERE {condition}", *values)))
    for each in found:
        for at, read in readers:
            each[at] = None if each[at] is None else read(each[at])
    return [model.from_db(DEFAULT_DB_ALIAS, (), each) for each in found]


def first(model: type[Row], condition: str, *values: Any) -> Row | None:
    """The condition must leave one row at most."""
    return next(iter(every(model, condition, *values)), None)


@cache
def writable_fields(model: type[Model]) -> "dict[str, Field[Any, Any]]":
    return {each.attname: each for each in model._meta.concrete_fields if not each.primary_key}


def save(instance: Model, names: Sequence[str] | None = None) -> None:
    """As `instance.save(update_fields=names)`."""
    table, database = instance._meta.db_table, connections[DEFAULT_DB_ALIAS]
    writable = writable_fields(type(instance))
    fields = [writable[name] for name in (writable if names is None else names)]
    held = ((field, getattr(instance, field.attname)) for field in fields)
    values = [
        each if type(each) in PLAIN else field.get_db_prep_save(each, database)
        for field, each in held
    ]
    if instance.pk is None:
        marks = ", ".join(["%s"] * len(fields))
        instance.pk = insert(f"INSERT INTO {table} ({columns(fields)}) VALUES ({marks})", values)
        instance._state.adding, instance._state.db = False, DEFAULT_DB_ALIAS
    elif fields:
        changes = ", ".join(f'"{field.column}" = %s' for field in fields)
        row(f"UPDATE {table} SET {changes} WHERE id = %s", *values, instance.pk)


@contextmanager
def queued() -> Iterator[None]:
    """SQLite has its writers poll for their turn, so those of this process queue up instead."""
    queues = connection.vendor == "sqlite" and not connection.in_atomic_block
    is_first = queues and _writer.acquire(timeout=0.5)
    try:
        yield
    finally:
        if is_first:
            _writer.release()


@contextmanager
def writing() -> Iterator[None]:
    with queued(), transaction.atomic():
        yield


def lock_name(name: str) -> None:
    """Until the transaction ends. On SQLite, one that writes is alone anyway."""
    if connection.vendor == "postgresql":
        row("SELECT pg_advisory_xact_lock(hashtextextended(%s, 0))", name)
