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
