"""Checks and conversions of arguments, from which the core's guards are made."""
