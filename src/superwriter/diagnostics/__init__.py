"""The self-check and the benchmark. Both use random models, and download nothing."""
