"""This package checks and converts arguments, for the guards of the core's formulas."""
