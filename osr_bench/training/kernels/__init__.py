"""These C kernels compute in float32 on a CPU. They give torch's results in fewer steps."""
