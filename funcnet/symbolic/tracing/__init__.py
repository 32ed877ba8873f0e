"""This package traces a call of a Python function, and turns it into an expression."""
