import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("store", "0016_project_memory"),
    ]

    operations = [
        migrations.AddField(
            model_name="use",
            name="workspace",
            field=models.TextField(default=""),
        ),
        migrations.AlterField(
            model_name="use",
            name="session",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="uses",
                to="store.session",
            ),
        ),
    ]
