"""Users' data: rows, frames, parts, whole numbers and scaling."""
