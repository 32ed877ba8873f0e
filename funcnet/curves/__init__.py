"""This package holds `least_squares`, the careful way to fit one curve."""
