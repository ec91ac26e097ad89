"""From a program to kernels, their order and their memory. A plan is plain data, and knows no LLVM."""
