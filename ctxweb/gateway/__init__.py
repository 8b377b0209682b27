"""The relay between an agent and its provider."""
