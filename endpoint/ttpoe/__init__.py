"""A TTPoE endpoint."""

#: The modules of `ttpoe.congestion`, named here because importing that loads the compiler.
CONGESTION_CONTROLS = ("ecn", "fixed", "dcqcn", "timely", "hpcc")
