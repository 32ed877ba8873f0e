"""Code as data: expressions as forms, forms as Common Lisp, and the ways back."""
