"""Float32 kernels for a CPU, in C: the same arithmetic as torch's, with fewer steps."""
