"""The grid file: its schema, and how it is read."""
