"""Models for raw tables and images: recipes, ensembles, and scikit-learn's interface to them."""
