"""Texts are stored compressed, and a search reads one session's texts in place of an index."""

from importlib import import_module

from django.db import migrations

from ctxweb.store.packing import PackedText

search_index = import_module("ctxweb.store.migrations.0002_search_index")


class Migration(migrations.Migration):
    dependencies = [("store", "0003_sign_ins_and_save_times")]
    operations = [
        migrations.RunPython(search_index.drop, search_index.create),
        # The columns stay as they are, and SQLite would copy both tables to alter them.
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.AlterField("content", "text", PackedText()),
                migrations.AlterField("compaction", "text", PackedText(default="")),
            ]
        ),
    ]
