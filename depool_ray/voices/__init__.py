"""Voices: a print for each stretch of speech, whether two are one person, and who is who."""
