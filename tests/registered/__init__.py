"""Catalogs that are registered over HTTP: their snapshots, schedules and state."""
