from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("store", "0002_search_index"),
    ]

    operations = [
        migrations.CreateModel(
            name="SignIn",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("digest", models.TextField(unique=True)),
                ("expires_at", models.DateTimeField()),
            ],
        ),
        migrations.AddField(
            model_name="session",
            name="gate_saved_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="settingsdocument",
            name="imported",
            field=models.TextField(null=True),
        ),
        migrations.AddField(
            model_name="workspace",
            name="saved_at",
            field=models.DateTimeField(null=True),
        ),
    ]
