"""The `rsic` command: arguments in, tables and progress out."""
