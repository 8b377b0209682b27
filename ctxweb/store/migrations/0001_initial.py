import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Catalog",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("digest", models.TextField(unique=True)),
                ("rows", models.JSONField()),
            ],
        ),
        migrations.CreateModel(
            name="Content",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("digest", models.TextField(unique=True)),
                ("searchable", models.BooleanField(default=True)),
                ("text", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name="SettingsDocument",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("revision", models.PositiveIntegerField(default=0)),
                ("document", models.JSONField(default=dict)),
                ("models_revision", models.PositiveIntegerField(default=0)),
            ],
        ),
        migrations.CreateModel(
            name="Workspace",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.TextField(unique=True)),
                ("revision", models.PositiveIntegerField(default=0)),
                ("selections", models.JSONField(default=dict)),
            ],
        ),
        migrations.CreateModel(
            name="Compaction",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "state",
                    models.TextField(
                        choices=[
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("ready", "Ready"),
                            ("applied", "Applied"),
                            ("failed", "Failed"),
                            ("skipped", "Skipped"),
                        ],
                        db_index=True,
                        default="queued",
                    ),
                ),
                (
                    "trigger",
                    models.TextField(
                        choices=[
                            ("tier", "Tier"),
                            ("stock", "Stock"),
                            ("manual", "Manual"),
                            ("overflow", "Overflow"),
                            ("redo", "Redo"),
                            ("undo", "Undo"),
                        ]
                    ),
                ),
                ("law", models.TextField()),
                ("retain_ratio", models.FloatField()),
                ("room", models.BigIntegerField()),
                ("budget", models.BigIntegerField(default=0)),
                ("tier_pointer", models.SmallIntegerField()),
                ("guidance", models.TextField(default="")),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("finished_at", models.DateTimeField(null=True)),
                ("error", models.TextField(default="")),
                ("lease_until", models.DateTimeField(default=django.utils.timezone.now)),
                ("claims", models.PositiveIntegerField(default=0)),
                ("needs_key", models.BooleanField(default=False)),
                ("route", models.TextField(default="")),
                ("text", models.TextField(default="")),
                ("tokens", models.PositiveIntegerField(default=0)),
                ("summary", models.TextField(default="")),
                ("summary_depth", models.PositiveIntegerField(default=0)),
                ("cut_depth", models.PositiveIntegerField(default=0)),
                ("cut_digest", models.TextField(default="")),
                ("basis_depth", models.PositiveIntegerField(default=0)),
                ("basis_digest", models.TextField(default="")),
                ("prune_depth", models.PositiveIntegerField(default=0)),
                ("prune_limit", models.PositiveIntegerField(default=0)),
                ("folded", models.PositiveIntegerField(default=0)),
                ("pruned", models.PositiveIntegerField(default=0)),
                ("tokens_before", models.BigIntegerField(default=0)),
                ("tokens_after", models.BigIntegerField(default=0)),
                ("step_number", models.PositiveIntegerField(null=True)),
                (
                    "base",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="store.compaction",
                    ),
                ),
                (
                    "replaces",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="store.compaction",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="KnownModel",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("provider", models.TextField()),
                ("model", models.TextField()),
                ("source", models.TextField()),
                ("window", models.BigIntegerField(null=True)),
                ("counts_output", models.BooleanField(default=False)),
                ("learned_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        fields=("provider", "model", "source"), name="one_per_source"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Session",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("prompt_tokens", models.BigIntegerField(default=0)),
                ("cache_read_tokens", models.BigIntegerField(default=0)),
                ("cache_write_tokens", models.BigIntegerField(default=0)),
                ("output_tokens", models.BigIntegerField(default=0)),
                ("cost", models.FloatField(null=True)),
                ("public_id", models.TextField(unique=True)),
                ("given_id", models.TextField(default="")),
                ("thread", models.TextField(default="")),
                ("subagent", models.BooleanField(default=False)),
                ("workspace", models.TextField(default="default")),
                ("title", models.TextField(default="")),
                ("agent", models.TextField(default="other")),
                ("provider", models.TextField(default="")),
                ("protocol", models.TextField(default="")),
                ("model", models.TextField(default="")),
                ("sends_key", models.BooleanField(default=False)),
                ("sends_tools", models.BooleanField(default=False)),
                ("unmanaged", models.BooleanField(default=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "active_at",
                    models.DateTimeField(db_index=True, default=django.utils.timezone.now),
                ),
                ("root", models.TextField(db_index=True, default="")),
                ("depth", models.PositiveIntegerField(default=0)),
                ("digest", models.TextField(db_index=True, default="")),
                ("message_count", models.PositiveIntegerField(default=0)),
                ("trail", models.TextField(default="")),
                ("step_count", models.PositiveIntegerField(default=0)),
                ("tokens", models.BigIntegerField(default=0)),
                ("makeup", models.JSONField(default=dict)),
                ("output_cap", models.BigIntegerField(default=0)),
                ("reported", models.BigIntegerField(default=0)),
                ("counted", models.BigIntegerField(default=0)),
                ("edit_count", models.PositiveIntegerField(default=0)),
                ("tier_pointer", models.SmallIntegerField(default=-1)),
                ("cooldown_steps", models.PositiveIntegerField(default=0)),
                ("cooldown_until", models.PositiveIntegerField(default=0)),
                ("reminder", models.TextField(default="")),
                ("selections", models.JSONField(default=dict)),
                ("gate_revision", models.PositiveIntegerField(default=0)),
                ("gate_forced", models.BooleanField(default=False)),
                ("stock_folded", models.BigIntegerField(default=0)),
                ("stock_prompt_tokens", models.BigIntegerField(default=0)),
                ("stock_cost", models.FloatField(null=True)),
                (
                    "catalog",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.SET_NULL, to="store.catalog"
                    ),
                ),
                (
                    "checkpoint",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="store.compaction",
                    ),
                ),
                (
                    "parent",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="children",
                        to="store.session",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Original",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "line",
                    models.TextField(
                        choices=[
                            ("current", "Current"),
                            ("earlier", "Earlier"),
                            ("rewound", "Rewound"),
                        ],
                        default="current",
                    ),
                ),
                ("position", models.PositiveIntegerField()),
                ("trail", models.TextField(default="")),
                ("role", models.TextField()),
                ("kind", models.TextField()),
                ("name", models.TextField(default="")),
                ("call_id", models.TextField(default="")),
                ("characters", models.PositiveIntegerField()),
                ("tokens", models.PositiveIntegerField()),
                (
                    "content",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, to="store.content"
                    ),
                ),
                (
                    "session",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="originals",
                        to="store.session",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Notice",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("text", models.TextField()),
                ("count", models.PositiveIntegerField(default=1)),
                ("seen_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "session",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="notices",
                        to="store.session",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Note",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("text", models.TextField()),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "session",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="notes",
                        to="store.session",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Edit",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("kind", models.TextField()),
                ("depth", models.PositiveIntegerField()),
                ("digest", models.TextField(db_index=True)),
                ("details", models.JSONField(default=dict)),
                (
                    "compaction",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.RESTRICT,
                        related_name="edits",
                        to="store.compaction",
                    ),
                ),
                (
                    "session",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="edits",
                        to="store.session",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="compaction",
            name="session",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="compactions",
                to="store.session",
            ),
        ),
        migrations.CreateModel(
            name="Alias",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.TextField(unique=True)),
                (
                    "session",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="aliases",
                        to="store.session",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Step",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("prompt_tokens", models.BigIntegerField(default=0)),
                ("cache_read_tokens", models.BigIntegerField(default=0)),
                ("cache_write_tokens", models.BigIntegerField(default=0)),
                ("output_tokens", models.BigIntegerField(default=0)),
                ("cost", models.FloatField(null=True)),
                ("number", models.PositiveIntegerField()),
                ("digest", models.TextField()),
                ("tokens", models.BigIntegerField()),
                ("unedited_tokens", models.BigIntegerField()),
                (
                    "session",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="steps",
                        to="store.session",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Use",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.TextField()),
                ("count", models.PositiveIntegerField(default=0)),
                (
                    "session",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="uses",
                        to="store.session",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Attempt",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("prompt_tokens", models.BigIntegerField(default=0)),
                ("cache_read_tokens", models.BigIntegerField(default=0)),
                ("cache_write_tokens", models.BigIntegerField(default=0)),
                ("output_tokens", models.BigIntegerField(default=0)),
                ("cost", models.FloatField(null=True)),
                ("provider", models.TextField()),
                ("model", models.TextField()),
                ("effort", models.TextField(default="default")),
                ("own_route", models.BooleanField(default=False)),
                ("error", models.TextField(default="")),
                ("retry_at", models.DateTimeField(null=True)),
                ("seconds", models.FloatField(default=0)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "compaction",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="attempts",
                        to="store.compaction",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        fields=["provider", "model", "-id"], name="store_attem_provide_994715_idx"
                    )
                ],
            },
        ),
        migrations.AddIndex(
            model_name="session",
            index=models.Index(fields=["thread", "given_id"], name="store_sessi_thread_ff37a4_idx"),
        ),
        migrations.AddConstraint(
            model_name="session",
            constraint=models.UniqueConstraint(
                condition=models.Q(("given_id", ""), ("thread", ""), _negated=True),
                fields=("thread", "given_id"),
                name="one_per_thread",
            ),
        ),
        migrations.AddIndex(
            model_name="original",
            index=models.Index(
                fields=["session", "line", "position"], name="store_origi_session_dfda34_idx"
            ),
        ),
        migrations.AddConstraint(
            model_name="compaction",
            constraint=models.UniqueConstraint(
                condition=models.Q(("state__in", ["queued", "running", "ready"])),
                fields=("session",),
                name="one_pending_compaction",
            ),
        ),
        migrations.AddIndex(
            model_name="step",
            index=models.Index(fields=["session", "number"], name="store_step_session_c8285c_idx"),
        ),
        migrations.AddConstraint(
            model_name="step",
            constraint=models.UniqueConstraint(fields=("digest", "session"), name="one_per_point"),
        ),
        migrations.AddConstraint(
            model_name="use",
            constraint=models.UniqueConstraint(fields=("session", "key"), name="one_per_key"),
        ),
    ]
