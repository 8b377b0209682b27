from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("store", "0004_packed_texts"),
    ]

    operations = [
        migrations.RemoveConstraint(
            model_name="compaction",
            name="one_pending_compaction",
        ),
        migrations.RemoveConstraint(
            model_name="knownmodel",
            name="one_per_source",
        ),
        migrations.RemoveConstraint(
            model_name="session",
            name="one_per_thread",
        ),
        migrations.AddField(
            model_name="compaction",
            name="media",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="compaction",
            name="part_tokens",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="compaction",
            name="spared",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="knownmodel",
            name="account",
            field=models.TextField(default=""),
        ),
        migrations.AddField(
            model_name="session",
            name="account",
            field=models.TextField(default=""),
        ),
        migrations.AddField(
            model_name="session",
            name="branch",
            field=models.PositiveIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="session",
            name="cache_seconds",
            field=models.FloatField(null=True),
        ),
        migrations.AddField(
            model_name="session",
            name="habits",
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name="session",
            name="largest_served",
            field=models.BigIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="session",
            name="pays_at",
            field=models.BigIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="session",
            name="settled_depth",
            field=models.PositiveIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="session",
            name="settled_digest",
            field=models.TextField(default=""),
        ),
        migrations.AlterField(
            model_name="compaction",
            name="state",
            field=models.TextField(
                choices=[
                    ("queued", "Queued"),
                    ("running", "Running"),
                    ("ready", "Ready"),
                    ("spare", "Spare"),
                    ("applied", "Applied"),
                    ("failed", "Failed"),
                    ("skipped", "Skipped"),
                ],
                db_index=True,
                default="queued",
            ),
        ),
        migrations.AlterField(
            model_name="compaction",
            name="trigger",
            field=models.TextField(
                choices=[
                    ("tier", "Tier"),
                    ("stock", "Stock"),
                    ("growth", "Growth"),
                    ("idle", "Idle"),
                    ("handover", "Handover"),
                    ("manual", "Manual"),
                    ("overflow", "Overflow"),
                    ("redo", "Redo"),
                    ("undo", "Undo"),
                ]
            ),
        ),
        migrations.AlterField(
            model_name="original",
            name="line",
            field=models.TextField(
                choices=[
                    ("current", "Current"),
                    ("earlier", "Earlier"),
                    ("rewound", "Rewound"),
                    ("replaced", "Replaced"),
                ],
                default="current",
            ),
        ),
        migrations.AddConstraint(
            model_name="compaction",
            constraint=models.UniqueConstraint(
                condition=models.Q(
                    ("state__in", ["queued", "running", "ready"]),
                    models.Q(("trigger", "idle"), _negated=True),
                ),
                fields=("session",),
                name="one_pending_compaction_but_idle",
            ),
        ),
        migrations.AddConstraint(
            model_name="knownmodel",
            constraint=models.UniqueConstraint(
                fields=("provider", "model", "source", "account"), name="one_per_source_and_account"
            ),
        ),
        migrations.AddConstraint(
            model_name="session",
            constraint=models.UniqueConstraint(
                condition=models.Q(("given_id", ""), ("thread", ""), _negated=True),
                fields=("thread", "given_id", "branch"),
                name="one_per_thread_and_branch",
            ),
        ),
        migrations.RunSQL(
            "UPDATE store_session SET settled_depth = depth, settled_digest = digest",
            migrations.RunSQL.noop,
        ),
    ]
