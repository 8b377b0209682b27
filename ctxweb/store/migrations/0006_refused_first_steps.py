from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("store", "0005_policy_state"),
    ]

    operations = [
        migrations.AddField(
            model_name="session",
            name="only_refused",
            field=models.BooleanField(default=False),
        ),
    ]
