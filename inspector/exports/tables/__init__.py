"""The rows and columns of each export table, independent of the file format."""
