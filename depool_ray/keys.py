"""Keys: a stored thing is named by a digest of everything that determines it."""

import json

import xxhash


def key_of(*parts: object) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(parts, sort_keys=True).encode())
