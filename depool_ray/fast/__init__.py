"""Faster ways to compute what backbones/, heads/ and training/ define. None defines a result.

    path        does                                  is checked against
    extraction  chooses a GPU's pass; reads ahead     transformers' own pass, on the first clips
    fused       the wav2vec2 family in bf16           the same
    packed      weights laid out for a CPU            the unpacked network, in the tests
    stacks/     many trials in one step, CUDA graphs  a small stack on the CPU, before the first
    gru         a GRU's recurrence on a CPU           nn.GRU, in the tests

A path that fails its check on a card is dropped with one warning, and the plain one runs. The tests
also hold each stacked head to its module in heads/, and run every Triton kernel in Triton's
interpreter against its CPU code. Triton comes only with GPU builds of torch, and numba is slow to
import, so modules of kernels are imported where they are used.
"""
