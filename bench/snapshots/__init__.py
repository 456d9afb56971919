"""Times what a server lists from the snapshot of a large catalog."""
