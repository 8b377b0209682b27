"""The settings page: one card for each top-level key of the document, and a few beside them."""
