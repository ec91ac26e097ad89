"""The PyTorch engine: the same step on a GPU, or across processes. Only `ranks` is safe to import without PyTorch."""
