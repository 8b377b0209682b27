"""The session list and a session's pages."""
