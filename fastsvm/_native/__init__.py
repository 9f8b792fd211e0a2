"""Vector loops, threads and memory: what the package asks of the machine."""
