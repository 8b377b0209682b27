"""Decisions, with no Django and no I/O."""
