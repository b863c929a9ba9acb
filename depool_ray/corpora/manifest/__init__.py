"""A user's own corpus: a table with a row per speaker, recording or turn."""

from depool_ray.corpora.manifest.reader import read

__all__ = ["read"]
