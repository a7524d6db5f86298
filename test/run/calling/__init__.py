"""Compiled code as C and Python call it."""
