from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("store", "0019_weighed_folds"),
    ]

    operations = [
        migrations.AddField(
            model_name="knownmodel",
            name="served_as",
            field=models.TextField(default=""),
        ),
    ]
