"""Cache misses are tallied by their cause, and a late price is kept."""

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("store", "0011_step_times"),
    ]

    operations = [
        migrations.AddField(
            model_name="session",
            name="trace",
            field=models.JSONField(null=True),
        ),
        migrations.AddField(
            model_name="spender",
            name="late_price",
            field=models.JSONField(null=True),
        ),
        migrations.AddField(
            model_name="step",
            name="miss",
            field=models.TextField(null=True),
        ),
        migrations.AddField(
            model_name="step",
            name="miss_cost",
            field=models.FloatField(null=True),
        ),
        migrations.CreateModel(
            name="MissTally",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("span", models.PositiveIntegerField()),
                ("start", models.BigIntegerField()),
                ("cause", models.TextField()),
                ("count", models.BigIntegerField(default=0)),
                ("priced", models.BigIntegerField(default=0)),
                ("tokens", models.BigIntegerField(default=0)),
                ("written", models.BigIntegerField(default=0)),
                ("long_written", models.BigIntegerField(default=0)),
                ("cost", models.FloatField(default=0)),
                (
                    "spender",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="store.spender",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        fields=("span", "start", "spender", "cause"), name="one_per_span_and_cause"
                    )
                ],
            },
        ),
    ]
