from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("store", "0010_first_sorting"),
    ]

    operations = [
        migrations.AddField(
            model_name="step",
            name="at",
            field=models.DateTimeField(null=True),
        ),
    ]
