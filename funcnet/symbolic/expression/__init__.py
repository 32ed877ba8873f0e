"""This package defines expressions, and evaluates, differentiates and rewrites them."""
