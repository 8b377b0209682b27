"""Finds the tools, skills and prompt sections in a request, and takes out those that are off.

The shapes are told by their form and not by their agent, so an unknown agent that borrows one
is gated too. Nothing here does I/O.
"""
