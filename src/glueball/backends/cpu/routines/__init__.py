"""Our own library: float32 products, convolutions and pooling, as LLVM IR sized for the processor's registers.

A routine takes every extent and stride from its table, so each is compiled once for all shapes. The modules that end
in `_code` write the IR; those beside them plan a call.
"""
