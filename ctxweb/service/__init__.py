"""Loads a session's state, asks the policy and stores its answer."""
