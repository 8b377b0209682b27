"""Calls to providers: the HTTP client, their keys and their model lists."""
