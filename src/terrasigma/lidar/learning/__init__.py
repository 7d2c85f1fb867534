"""Training a lidar classifier. Only `fit` imports PyTorch."""
