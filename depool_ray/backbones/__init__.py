"""Frozen speech models, text encoders, and the registry that names them."""
