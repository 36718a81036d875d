"""The matrix elements as kernels: one description of the physics, laid out for CPUs and GPUs."""
