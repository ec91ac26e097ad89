"""The name of every operation that a program can hold."""

from enum import StrEnum, auto


class Op(StrEnum):
    # The primitives that act on each element alone.
    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    DIVIDE = auto()
    POWER = auto()
    MAXIMUM = auto()
    MINIMUM = auto()
    NEGATIVE = auto()
    ABSOLUTE = auto()
    FLOOR = auto()
    SQRT = auto()
    EXP = auto()
    LOG = auto()
    TANH = auto()
    ERF = auto()
    SIN = auto()
    COS = auto()
    STOP_GRADIENT = auto()
    GREATER = auto()
    GREATER_EQUAL = auto()
    EQUAL = auto()
    WHERE = auto()

    # The other primitives.
    MATMUL = auto()
    EINSUM = auto()
    SUM = auto()
    MAX = auto()
    TRANSPOSE = auto()
    RESHAPE = auto()
    BROADCAST = auto()
    SLICE = auto()
    CONCATENATE = auto()
    TAKE = auto()
    SCATTER_ADD = auto()
    INTERPOLATE = auto()
    UNIFORM = auto()

    # The leaves of a trace.
    BATCH = auto()  # rows of a named array
    STATE = auto()  # a named array that lasts from step to step
    SCALAR = auto()  # a named number for each step
    ROWS = auto()  # the batch's row count
    CONSTANT = auto()  # a fixed number
    ARRAY = auto()  # a fixed array
    COLUMN = auto()  # a number for each step, worked out beforehand

    # What the native engine's passes add.
    LOAD = auto()  # gathers a batch's rows
    RELOAD = auto()  # rows that a product gathers for itself
    PACK = auto()  # the same matrix, with its other axis along the lanes
    PAIR = auto()  # the same matrix in bfloat16
    PRODUCT = auto()  # a matmul of operands that are laid out for it
    COPY = auto()
    COMMIT = auto()  # replaces a state
    EXPORT = auto()  # writes an output


LEAVES = frozenset({Op.BATCH, Op.STATE, Op.SCALAR, Op.ROWS, Op.CONSTANT, Op.ARRAY, Op.COLUMN, Op.LOAD, Op.RELOAD})
