from django.db import migrations


class Migration(migrations.Migration):
    """By itself, since PostgreSQL alters no table that its transaction has updated."""

    dependencies = [("store", "0014_last_replies")]

    operations = [migrations.RemoveField("session", "first_sorting")]
