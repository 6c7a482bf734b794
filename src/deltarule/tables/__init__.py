"""Tables in files and in memory: what each column is, and its cells as numbers or categories."""
