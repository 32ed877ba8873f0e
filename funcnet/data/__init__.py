"""This package reads users' data: rows, frames, parts, whole numbers and scaling."""
