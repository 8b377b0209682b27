import re
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

from django.apps.registry import Apps
from django.db import migrations

DOMAINS = (".localhost", ".local", ".localdomain", ".lan", ".internal", ".home.arpa", ".ts.net")


def is_private(url: str) -> bool:
    host = (urlsplit(url).hostname or "").removesuffix(".")
    with suppress(ValueError):
        address = ip_address(host)
        return not (getattr(address, "ipv4_mapped", None) or address).is_global
    return "." not in host or host.endswith(DOMAINS)


def was_saved_by_connect(name: str, url: str) -> bool:
    """It names a provider after its address. One that the user named is as the user set it."""
    stem = re.sub(r"[^a-z0-9.]+", "-", urlsplit(url).netloc.lower()).strip("-.")[:56] or "upstream"
    return bool(re.fullmatch(rf"{re.escape(stem)}(-\d+)?", name))


def mend(apps: Apps, schema_editor: object) -> None:
    """`private` used to mean `local` as well, so those that had it keep their prices and windows."""
    for row in apps.get_model("store", "SettingsDocument").objects.all():
        for name, provider in row.document.get("providers", {}).items():
            url = provider["baseUrl"]
            provider.setdefault("local", provider.get("private", False))
            if was_saved_by_connect(name, url) and is_private(url):
                provider["private"] = True
        row.save(update_fields=["document"])


class Migration(migrations.Migration):
    dependencies = [("store", "0012_cache_misses_and_late_prices")]

    operations = [migrations.RunPython(mend, migrations.RunPython.noop)]
