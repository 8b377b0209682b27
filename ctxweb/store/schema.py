"""Gets the data folder and the database ready for any command."""

from django.conf import settings
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from filelock import FileLock

MIGRATION_LOCK = 0x637478776562  # "ctxweb"


def prepare() -> None:
    settings.CTXWEB_HOME.mkdir(mode=0o700, parents=True, exist_ok=True)
    settings.CTXWEB_HOME.chmod(0o700)
    # Processes that start together take turns: on one machine by a file, else by PostgreSQL.
    with FileLock(settings.CTXWEB_HOME / "migrate.lock"), connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            cursor.execute("SET lock_timeout = 0")
            cursor.execute("SELECT pg_advisory_lock(%s)", [MIGRATION_LOCK])
        executor = MigrationExecutor(connection)
        if executor.migration_plan(executor.loader.graph.leaf_nodes()):
            call_command("migrate", verbosity=0, skip_checks=True)
    connection.close()  # and with it the advisory lock
