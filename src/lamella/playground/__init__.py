"""A page on the user's own machine, on which a small network trains while they watch. Nothing else imports it.

The page only draws. Every number comes from Lamella's own layers, losses, optimisers and `fit`.
"""
