"""Faster ways to run a frozen network. None defines a result.

    path        does                                  is checked against
    extraction  chooses a GPU's pass; reads ahead     transformers' own pass, on the first clips
    fused       the wav2vec2 family in bf16           the same
    packed      weights laid out for a CPU            torch's public operators, on first use

A path that fails its check is dropped, on a card with one warning, and the plain one runs.
"""
