"""Expressions: their nodes and primitives, and what evaluates, differentiates and rewrites them."""
