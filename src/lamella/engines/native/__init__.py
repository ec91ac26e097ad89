"""The native engine: a traced step, fused and compiled through LLVM for the CPU at hand.

A program passes through `lower`, `fuse`, `schedule` and `memory`; the kernels emit its code and
`runtime` runs it. `compiler` joins the stages.
"""
