"""Networks: their wiring, compiled inference, and the one training loop.

Only `training` and `torch_ops` import PyTorch.
"""
