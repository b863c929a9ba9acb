"""Training many speech trials in one step, as a stack: every tensor has a leading trial axis.

One trial's step is about a hundred tiny operations, so most of its time goes to launching them.
A stack launches each once for all its trials. Start reading at estimator.py.
"""
