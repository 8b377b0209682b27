from django.apps.registry import Apps
from django.db import migrations, models


def mark(apps: Apps, schema_editor: object) -> None:
    """Only these two can be another agent now: the first release took Qwen Code for Claude Code."""
    sessions = apps.get_model("store", "Session").objects
    sessions.filter(agent__in=["other", "claude"]).exclude(root="").update(first_sorting=True)


class Migration(migrations.Migration):
    dependencies = [("store", "0009_tallies")]

    operations = [
        migrations.AddField("session", "first_sorting", models.BooleanField(default=False)),
        migrations.RunPython(mark, migrations.RunPython.noop),
    ]
