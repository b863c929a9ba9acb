"""What holds up when the backbone, head, seed, layer or run changes."""
