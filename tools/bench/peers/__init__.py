"""The peers that PyTorch runs."""
