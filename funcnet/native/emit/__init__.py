"""Writing kernels as LLVM's intermediate code."""
