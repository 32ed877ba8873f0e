"""Every check on options, shapes, data and losses, and the guards that wrap the core."""
