"""Gives an agent back what has left its prompt: by a command, and as MCP tools."""
