"""The same rows in other table and file formats."""
