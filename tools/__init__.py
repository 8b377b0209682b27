"""For those who work on ctxweb. Not in the wheel."""
