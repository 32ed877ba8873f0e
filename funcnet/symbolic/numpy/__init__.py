"""This package gives NumPy's functions on traced values, as macros that build primitives."""
