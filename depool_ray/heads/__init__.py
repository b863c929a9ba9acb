"""The layer mixer, the heads that pool a speaker's clips or tokens, and their registry."""
