"""Recipes that err in other ways than the usual one, so that a blend of them beats any alone."""

from dataclasses import replace
from typing import Any

from lamella.recipes.options import Options
from lamella.recipes.recipe import Recipe


def variants_of(recipe: Recipe, options: Options) -> list[Recipe]:
    """The likeliest to help come first. None changes an option that the user has given."""
    shape = recipe.architecture
    solver = recipe.solver

    def variant(bins: float = 1, epochs: float = 1, decay: float = 1, width: int = 1, **changes: Any) -> Recipe:
        changes["hidden"] = tuple(width * size for size in shape.hidden)
        if "dropout" in changes:
            changes["dropout"] = (changes["dropout"],) * len(shape.hidden)
        given = {"hidden": options.hidden_layer_sizes, "dropout": options.dropout, "activation": options.activation}
        changes = {name: value for name, value in changes.items() if given[name] is None}
        return replace(
            recipe,
            architecture=replace(shape, inputs=replace(shape.inputs, bins=int(bins * shape.inputs.bins)), **changes),
            solver=replace(
                solver,
                epochs=solver.epochs if options.max_iter else max(int(epochs * solver.epochs), 1),
                weight_decay=solver.weight_decay * (decay if options.weight_decay is None else 1),
            ),
        )

    return [
        variant(bins=2, activation="relu"),
        variant(epochs=2.5, dropout=0.0),
        variant(bins=0.25, decay=0.4, dropout=0.2),
        variant(width=2, epochs=1.5, dropout=0.1),
        variant(epochs=0.4, decay=3, bins=0.5),
        recipe,
    ]
