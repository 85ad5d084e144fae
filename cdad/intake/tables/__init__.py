"""Files that hold tables, as rows of text."""
