"""Plots and the HTML page, from plain data. Only this folder imports matplotlib."""
