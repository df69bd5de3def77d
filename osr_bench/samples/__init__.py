"""The kinds of sample, and samples that are read on demand."""
