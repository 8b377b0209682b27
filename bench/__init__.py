"""Benchmarks, run as `python -m bench.NAME`. They use the tests' throwaway data folder."""

import os

import django

os.environ["DJANGO_SETTINGS_MODULE"] = "tests.support.settings"
django.setup()
