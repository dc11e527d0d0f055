# The same kernels, which setup.py compiles for a wider instruction set.
include "../_core.pyx"
