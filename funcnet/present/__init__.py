"""What people see: plots, drawings for a terminal, and the page that `explain` writes."""
