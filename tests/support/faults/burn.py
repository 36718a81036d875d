"""Matrix products that come out wrong."""

from itertools import count

from support.planting import assign, fault, wrap


def _flip_bit(load, output):
    (byte,) = load._queue.read(output, 8, 1)
    load._queue.write(output, 8, bytes([byte ^ 1]))


def _misplace_element(load, output):
    load._queue.write(output, 8, load._queue.read(output, 4000, 4))


_PRODUCT_FAULTS = {
    "one bit": _flip_bit,
    "misplaced element": _misplace_element,
    "never made": lambda load, output: load._verifier.spoil(output),
}


@fault
def corrupt_products(how, product=None, device=None):
    """`how` is a key of `_PRODUCT_FAULTS`. `product` counts from the first that is kept."""
    spoil = _PRODUCT_FAULTS[how]

    @wrap("nodeproof.checks.burn.gemm_load.GemmLoad.prepare")
    def faulty(prepare, load, *arguments):
        multiply, numbers = load._multiplier.multiply, count(-1)

        def spoilt(outputs, *rest):
            multiply(outputs, *rest)
            for output, number in zip(outputs, numbers, strict=False):
                if product in (None, number):
                    spoil(load, output)

        if device in (None, load._device.info.name):
            load._multiplier.multiply = spoilt
        return prepare(load, *arguments)


@fault
def no_cublas():
    assign("nodeproof.checks.burn.cublas.find_library", lambda *_: None)
