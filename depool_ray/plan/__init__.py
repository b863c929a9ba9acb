"""From a grid to its trials, and to the work that is still missing. No Ray is needed."""
