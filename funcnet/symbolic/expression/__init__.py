"""Expressions: their nodes and primitives, and what rewrites, evaluates and prints them."""
