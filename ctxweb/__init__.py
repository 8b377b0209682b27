"""A context gateway for coding agents."""
