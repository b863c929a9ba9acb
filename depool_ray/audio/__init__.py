"""Recordings: examining them, decoding them into clips, and measuring their channel and voice."""
