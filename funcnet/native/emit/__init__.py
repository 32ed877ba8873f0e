"""This package writes kernels as LLVM IR."""
