"""Features that were made elsewhere: a table with a speaker column and numeric columns."""
