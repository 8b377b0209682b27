from datetime import timedelta

from django.apps.registry import Apps
from django.db import migrations, models
from django.utils import timezone

LINES = ("current", "earlier", "rewound", "replaced", "reply")
STILL_RUNNING = timedelta(days=7)


def convert(apps: Apps, schema_editor: object) -> None:
    """Release 0.1.0 sorted some agents' text otherwise, so their histories no longer match.

    Such a launch's session is made to wait for its agent, whose next request then takes it up.
    """
    sessions = apps.get_model("store", "Session").objects
    sessions.filter(prompt_tokens__gt=0).update(opened=True)
    recent = sessions.filter(first_sorting=True, active_at__gt=timezone.now() - STILL_RUNNING)
    launches = recent.filter(public_id=models.F("given_id"), given_id__startswith="run-", thread="")
    launches.update(given_id="", root="")


class Migration(migrations.Migration):
    dependencies = [("store", "0013_private_providers")]

    operations = [
        migrations.AddField("session", "opened", models.BooleanField(default=False)),
        migrations.AddField("session", "reply_uses", models.JSONField(default=dict)),
        migrations.AlterField(
            "original",
            "line",
            models.TextField(choices=[(line, line.title()) for line in LINES], default="current"),
        ),
        migrations.RunPython(convert, migrations.RunPython.noop),
    ]
