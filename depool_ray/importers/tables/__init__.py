"""Tables as people and spreadsheets save them: `cells` reads the file, `table` its header."""
