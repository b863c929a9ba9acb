"""From tables to what the user reads: CSV, LaTeX, figures, HTML and the terminal."""
