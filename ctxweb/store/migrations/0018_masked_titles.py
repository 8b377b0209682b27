from typing import Any

from django.db import migrations

from ctxweb.core import secrets


def mask_titles(apps: Any, schema_editor: Any) -> None:
    sessions = apps.get_model("store", "Session").objects.using(schema_editor.connection.alias)
    for pk, title in list(sessions.values_list("pk", "title")):
        if (masked := secrets.mask(title)) != title:
            sessions.filter(pk=pk).update(title=masked)


class Migration(migrations.Migration):
    dependencies = [("store", "0017_uses_of_deleted_sessions")]

    operations = [migrations.RunPython(mask_titles, migrations.RunPython.noop)]
