"""Tables in and out: files, cells, and which column is which."""
