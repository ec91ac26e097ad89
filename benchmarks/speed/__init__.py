"""Training speed beside scikit-learn, PyTorch and JAX: python -m benchmarks.speed"""
