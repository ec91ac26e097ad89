"""Fitting a model: prepare the rows, train each member, and blend them."""
