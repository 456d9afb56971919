"""End-to-end tests, which drive the binary as users do."""
