"""scikit-learn's interface to the models, and nothing else."""
