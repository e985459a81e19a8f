"""Runs operators in PyTorch for `tokenroof bench`, which owns inputs, checks and statistics."""
