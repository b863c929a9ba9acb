"""`export`: what may be published of a run, with no speaker id, no path and no row per speaker."""
