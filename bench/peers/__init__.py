"""Programs that run the other engines, each in a process of its own."""
