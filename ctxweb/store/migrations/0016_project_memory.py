import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("store", "0015_one_sorting")]
    operations = [
        # Without its default: older rows have no time, and SQLite would copy the table for it.
        migrations.SeparateDatabaseAndState(
            [migrations.AddField("original", "stored_at", models.DateTimeField(null=True))],
            [
                migrations.AddField(
                    "original",
                    "stored_at",
                    models.DateTimeField(null=True, default=django.utils.timezone.now),
                )
            ],
        ),
        migrations.AddField(
            "session",
            "source",
            models.ForeignKey("store.session", models.SET_NULL, null=True, related_name="heirs"),
        ),
        migrations.CreateModel(
            "Vocabulary",
            [
                (
                    "session",
                    models.OneToOneField(
                        "store.session", models.CASCADE, primary_key=True, serialize=False
                    ),
                ),
                ("newest", models.BigIntegerField()),
                ("secrets", models.JSONField()),
                ("prose", models.TextField(null=True)),
                ("rest", models.TextField(null=True)),
            ],
        ),
        migrations.CreateModel(
            "Worktree",
            [
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("folder", models.TextField(unique=True)),
                ("repository", models.TextField()),
            ],
        ),
    ]
