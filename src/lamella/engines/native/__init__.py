"""The native engine: a traced step, fused and compiled through LLVM for the CPU at hand.

`plan` decides the kernels, `codegen` writes their code, and `compile` joins the two. See docs/compiler.md.
"""
