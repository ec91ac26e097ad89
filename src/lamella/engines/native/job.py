"""How Python tells generated code what to do."""

# A job is an array of 64-bit words: these, then the addresses of the caller's arrays.
FIELDS = {
    "arena": "ptr",
    "calls": "ptr",
    "order": "ptr",
    "starts": "ptr",  # where in the order each step's rows start, and then where the last ones end
    "scalars": "ptr",
    "counters": "ptr",
    "yield": "ptr",
    "columns": "i64",
    "rows": "i64",
    "batch": "i64",  # the rows of a full step, by which the next step's rows are prefetched
    "first_step": "i64",
    "steps": "i64",
}
COUNTER_STRIDE = 16  # words, so that no two counters share a cache line
