"""Runs the policy over agents' logs, to show what it would have done. It stores nothing."""
