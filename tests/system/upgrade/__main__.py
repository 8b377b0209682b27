"""python -m tests.system.upgrade RELEASE/.venv/bin/python tests/system/upgrade/VERSION.tar.xz"""

import os
import sys

import django

os.environ["DJANGO_SETTINGS_MODULE"] = "tests.support.settings"
django.setup()

from tests.system.upgrade.record import main  # noqa: E402

main(*sys.argv[1:])
