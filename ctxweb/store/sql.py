"""For the few queries that each step runs: the ORM takes far longer to write one than to run it.

With the ORM in place of `first` and `save`, planning and recording a step of 400 kB took 8.0 ms of
CPU against 4.4. What is not on the way of every step uses the ORM.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from django.db import DEFAULT_DB_ALIAS, connection, connections, transaction
from django.db.models import Field, Model

Row = TypeVar("Row", bound=Model)

PLAIN = {int, str, bool, type(None)}  # what a driver takes as it is

_writer = threading.Lock()


def row(query: str, *values: Any) -> tuple[Any, ...] | None:
    with connection.cursor() as cursor:
        cursor.execute(query, values)
        return cursor.fetchone() if cursor.description else None


def rows(query: str, *values: Any) -> list[tuple[Any, ...]]:
    with connection.cursor() as cursor:
        cursor.execute(query, values)
        return cursor.fetchall()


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
def reading(model: type[Model]) -> tuple[str, list[tuple[int, Any, Any]]]:
    """The start of a model's SELECT, and the converters that Django has for its columns."""
    fields = model._meta.concrete_fields
    converters = [
        (at, column, convert)
        for at, column in enumerate(field.cached_col for field in fields)
        for convert in connection.ops.get_db_converters(column)
        + column.get_db_converters(connection)
    ]
    return f"SELECT {columns(fields)} FROM {model._meta.db_table}", converters


def first(model: type[Row], condition: str, *values: Any) -> Row | None:
    found = row(f"{reading(model)[0]} WHERE {condition}", *values)
    return instance(model, list(found)) if found else None


def every(model: type[Row], condition: str, *values: Any) -> list[Row]:
    with connection.cursor() as cursor:
        cursor.execute(f"{reading(model)[0]} WHERE {condition}", values)
        return [instance(model, list(found)) for found in cursor.fetchall()]


def instance(model: type[Row], found: list[Any]) -> Row:
    for at, column, convert in reading(model)[1]:
        found[at] = convert(found[at], column, connection)
    return model.from_db(DEFAULT_DB_ALIAS, (), found)


def save(instance: Model, names: Sequence[str] | None = None) -> None:
    """As `instance.save(update_fields=names)`."""
    table, database = instance._meta.db_table, connections[DEFAULT_DB_ALIAS]
    fields = [
        field
        for field in instance._meta.concrete_fields
        if not field.primary_key and (names is None or field.attname in names)
    ]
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
