"""Running machine code: arenas of memory, the runtime's loop, and threads."""
