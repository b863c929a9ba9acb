"""A user's own corpus: a table with a row per speaker, recording or turn. Start at `reader`."""
