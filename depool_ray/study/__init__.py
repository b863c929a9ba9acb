"""Who is in a study: its table, who is who, filters, matching, folds and leaks."""
