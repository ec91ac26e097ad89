"""From options to a recipe, with no training."""

import pytest
from sklearn.neural_network import MLPClassifier

from lamella.recipes.defaults import DataSummary
from lamella.recipes.options import Options
from lamella.recipes.resolve import resolve

TABLE = DataSummary(5000, (12,), classifies=True)


def test_the_plain_recipe_has_scikit_learns_defaults():
    recipe = resolve(Options(recipe="plain"), TABLE)
    solver, theirs = recipe.solver, MLPClassifier()
    assert (recipe.architecture.hidden, solver.name) == (theirs.hidden_layer_sizes, theirs.solver)
    assert (solver.rate, solver.alpha, solver.epochs) == (theirs.learning_rate_init, theirs.alpha, theirs.max_iter)
    assert solver.betas == (theirs.beta_1, theirs.beta_2)


@pytest.mark.parametrize(("row_shape", "name"), [((12,), "table"), ((28, 28), "image")])
def test_the_shape_of_a_row_chooses_the_recipe(row_shape, name):
    assert resolve(Options(), DataSummary(5000, row_shape, classifies=True)).name == name


@pytest.mark.parametrize("name", ["table", "image", "plain"])
def test_an_option_that_is_given_beats_any_recipe(name):
    recipe = resolve(Options((7, 5), recipe=name, max_iter=3, weight_decay=0.5, n_members=2), TABLE)
    assert (recipe.architecture.hidden, recipe.members) == ((7, 5), 2)
    assert (recipe.solver.epochs, recipe.solver.weight_decay) == (3, 0.5)


@pytest.mark.parametrize("classifies", [True, False])
@pytest.mark.parametrize(
    "given", [{"warm_start": True}, {"learning_rate": "constant"}, {"solver": "adamw"}, {"learning_rate_init": 0.001}]
)
def test_a_small_table_has_fewer_epochs_only_with_its_higher_learning_rate(classifies, given):
    small, large = (DataSummary(rows, (12,), classifies) for rows in (1000, 10_000))
    usual = resolve(Options(), large).solver
    assert resolve(Options(), small).solver.rate > usual.rate
    ours, theirs = (resolve(Options(**given), data).solver for data in (small, large))
    assert (ours.rate, ours.epochs) == (theirs.rate, theirs.epochs)
