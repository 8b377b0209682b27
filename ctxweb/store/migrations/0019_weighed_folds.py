from django.apps.registry import Apps
from django.db import migrations, models

PENDING = ["queued", "running", "ready"]


def keep_the_ladder(apps: Apps, schema_editor: object) -> None:
    """`byPrice` is now on by default, and the first release saved its settings without the key."""
    for row in apps.get_model("store", "SettingsDocument").objects.all():
        if row.document:
            row.document.setdefault("rich-indexing", {}).setdefault("byPrice", False)
            row.save(update_fields=["document"])


def end_summaries_in_pauses(apps: Apps, schema_editor: object) -> None:
    begun = apps.get_model("store", "Compaction").objects.filter(trigger="idle", state__in=PENDING)
    begun.update(state="skipped")


class Migration(migrations.Migration):
    dependencies = [("store", "0018_masked_titles")]

    operations = [
        migrations.RemoveConstraint("compaction", "one_pending_compaction_but_idle"),
        migrations.RemoveField("session", "pays_at"),
        migrations.AddField("session", "ledger", models.JSONField(default=dict)),
        migrations.RunPython(keep_the_ladder, migrations.RunPython.noop),
        migrations.RunPython(end_summaries_in_pauses, migrations.RunPython.noop),
        migrations.AddConstraint(
            "compaction",
            models.UniqueConstraint(
                condition=models.Q(state__in=PENDING),
                fields=["session"],
                name="one_pending_compaction",
            ),
        ),
    ]
