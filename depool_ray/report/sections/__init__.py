"""The sections of the report. Each takes a study and yields its blocks."""
