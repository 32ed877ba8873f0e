"""This package writes models as files that need no funcnet, by one table for each language."""
