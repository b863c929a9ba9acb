"""Recordings: examining them, decoding them into clips, and measuring conditions and voice."""
