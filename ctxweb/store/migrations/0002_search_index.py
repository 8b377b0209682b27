"""A trigram index on the stored texts, so that any substring in any script can be looked up."""

from contextlib import suppress

from django.apps.registry import Apps
from django.db import DatabaseError, migrations, transaction
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

# The index holds neither the text nor positions, which keeps it a fraction of the text's size.
# Content rows are never updated. A migration that rebuilds their table must restore the triggers.
SQLITE = [
    """CREATE VIRTUAL TABLE store_search USING fts5(
        text, content=store_content, content_rowid=id, tokenize=trigram, detail=none, columnsize=0
    )""",
    """CREATE TRIGGER store_search_insert AFTER INSERT ON store_content WHEN new.searchable BEGIN
        INSERT INTO store_search (rowid, text) VALUES (new.id, new.text);
    END""",
    """CREATE TRIGGER store_search_delete AFTER DELETE ON store_content WHEN old.searchable BEGIN
        INSERT INTO store_search (store_search, rowid, text) VALUES ('delete', old.id, old.text);
    END""",
    "INSERT INTO store_search (rowid, text) SELECT id, text FROM store_content WHERE searchable",
]
SQLITE_BACKWARDS = [
    "DROP TRIGGER store_search_insert",
    "DROP TRIGGER store_search_delete",
    "DROP TABLE store_search",
]
# With the default list of pending entries, the planner shuns the index until the next vacuum.
POSTGRESQL = [
    "CREATE EXTENSION IF NOT EXISTS pg_trgm",
    """CREATE INDEX store_search ON store_content
        USING gin (text gin_trgm_ops) WITH (gin_pending_list_limit = 256) WHERE searchable""",
]


def create(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    if editor.connection.vendor == "sqlite":
        for statement in SQLITE:
            editor.execute(statement)
        return
    # Where the extension is missing or not allowed, a search reads the session's texts instead.
    with suppress(DatabaseError), transaction.atomic(editor.connection.alias):
        for statement in POSTGRESQL:
            editor.execute(statement)


def drop(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    sqlite = editor.connection.vendor == "sqlite"
    for statement in SQLITE_BACKWARDS if sqlite else ["DROP INDEX IF EXISTS store_search"]:
        editor.execute(statement)


class Migration(migrations.Migration):
    dependencies = [("store", "0001_initial")]
    operations = [migrations.RunPython(create, drop)]
