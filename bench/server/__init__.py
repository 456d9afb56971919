"""Measures `lakemoor serve` through the clients that users have."""
