from django.db import migrations, models
from django.db.models.functions import Now


class Migration(migrations.Migration):
    dependencies = [("store", "0007_logins_and_agent_limits")]
    operations = [
        migrations.AddField("session", "sent", models.TextField(default="")),
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.AlterField(
                    "compaction", "lease_until", models.DateTimeField(default=Now)
                )
            ]
        ),
    ]
