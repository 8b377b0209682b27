"""Scripted agents and a scripted provider, which drive the real gateway over HTTP."""
