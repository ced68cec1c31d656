"""How convolutions lay out their tensors, and where in a model two layouts can meet.

A blocked template keeps a block of channels innermost, as in NCHW16c, and its config sets the size
of the block on each side. Wherever a tensor is made with one block and read with another, Relay
adds a kernel that converts it.
"""
