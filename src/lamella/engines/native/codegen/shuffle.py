"""The Fisher–Yates shuffle. From the same random bits it makes the same swaps as NumPy's, so engines agree on an order.

NumPy draws again when a number is too large, and that branch cannot be predicted. Here such a draw swaps an entry with
itself, which is several times quicker.
"""

from lamella.engines.native.codegen.builder import Code, Variable

# `draws` holds `count` random 32-bit numbers. `last` holds the last place that is still to be filled, which is above 0.
PARAMETERS = "ptr %order, ptr %draws, i64 %count, ptr %last"


def shuffle_code(lanes: int) -> Code:
    code = Code(lanes)
    order = code.parameter("ptr", "order")
    last = Variable(code.load(code.parameter("ptr", "last"), kind="i64"))
    used = Variable(code.constant(0, "i64"))
    with code.forever() as done:
        mask = last.get()  # It becomes the least number of the form 2ᵏ − 1 that covers every place left.
        for distance in (1, 2, 4, 8, 16):
            mask = mask | mask >> distance
        with code.forever() as mask_is_too_wide:
            place = last.get()
            number = used.get()
            code.leave(done, place.equals(0) | (number >= code.parameter("i64", "count")))
            code.leave(mask_is_too_wide, place <= mask >> 1)
            draw = code.load(code.parameter("ptr", "draws").at(number, "i32"), kind="i32").cast("zext", "i64") & mask
            slots = [order.at(index, "i64") for index in (place, code.least(draw, place))]
            entries = [code.load(slot, kind="i64", changing=True) for slot in slots]
            for entry, slot in zip(entries, reversed(slots), strict=True):
                code.store(entry, slot)
            last.set(place - (draw <= place).cast("zext", "i64"))
            used.set(number + 1)
    code.store(last.get(), code.parameter("ptr", "last"))
    return code
