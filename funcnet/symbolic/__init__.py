"""Code as data: expressions, and how to trace, transform, evaluate and print them."""
