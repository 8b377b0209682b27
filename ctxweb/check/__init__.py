"""`ctxweb check`: plays a tiny conversation through a real gateway to a provider."""
