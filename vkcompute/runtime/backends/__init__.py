"""A package for each API, which implements `runtime/backend.py`, and the modules that they share."""
