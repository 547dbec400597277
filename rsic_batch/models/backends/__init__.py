"""What makes a CPU or a GPU fast. Only these files make private calls into libraries."""
