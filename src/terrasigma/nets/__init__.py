"""Networks: their wiring, compiled inference, and the one training loop.

What `classify` needs (`voxel_unet`, `compiled_ops` and `prototypes`) does not import PyTorch.
"""
