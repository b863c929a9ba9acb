"""The report's figures. canvas.py has the look that they share."""
