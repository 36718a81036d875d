"""The `cuda_memtest` command: the flags and output of cuda_memtest 1.2.3, on our own tests."""
