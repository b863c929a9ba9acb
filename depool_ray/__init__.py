"""depool-ray."""
