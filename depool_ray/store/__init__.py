"""Features and results, on a folder or a bucket."""
