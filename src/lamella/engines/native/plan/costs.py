"""Rough costs in vector instructions, by which the planner fuses operations and shares out work."""

from lamella.ops.names import Op

# Any other element-wise operation costs 1.
COSTS = {
    Op.DIVIDE: 8,
    Op.SQRT: 10,
    Op.FLOOR: 6,
    Op.EXP: 14,
    Op.LOG: 22,
    Op.TANH: 32,
    Op.ERF: 24,
    Op.UNIFORM: 14,
    Op.SIN: 22,
    Op.COS: 22,
}

# What a product over rows pays to have its features along the lanes.
EXTRA_KERNELS = 400  # for its two further kernels
UNFUSED_EPILOGUE = 12  # for each vector of its result, which is stored, packed and read again
PACKING_WEIGHTS = {"float32": 14, "bfloat16": 8}  # for each vector of weights that lie the other way
