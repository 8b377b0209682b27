"""A body to a conversation, and a conversation plus edits to a body. Nothing here does I/O."""
