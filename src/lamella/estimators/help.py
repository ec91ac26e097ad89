"""What both estimators' docstrings say of their options."""

OPTIONS_HELP = """
    Numbers, text, dates and gaps need no preparation. The model is a bag: several networks, its members, whose
    answers are averaged. An option left at None takes its recipe's value.

    Args:
        recipe: "table", "image", or "plain" for scikit-learn's defaults. "auto" takes "plain" for the solvers "sgd"
            and "lbfgs", "image" for a stack of images, and otherwise "table".
        hidden_layer_sizes: The width of each hidden layer, such as (128, 128).
        activation: "relu", "gelu", "silu", "tanh", "logistic", "leakyrelu", "elu", "softplus", "sine" or "identity".
        normalization: "none", "batch" or "layer", before each activation.
        residual: Whether to add links round hidden layers that are as wide as the one before.
        init: The starting weights: "lecun", "xavier", "he", or such as "normal:0.01".
        n_members: How many networks are trained and averaged.
        loss: For a regressor: "squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma" or "tweedie".
        quantile: The quantile that loss="quantile" predicts.
        class_weight: For a classifier: "balanced", or a dictionary of weights by label.
        categorical_features: Columns that are categories though they hold numbers, by name, position or mask.
        text_features: Columns that are free text, given in the same ways.
        ignored_features: Columns to leave out, given in the same ways.
        time_feature: The column that says when a row happened, where the guess would be wrong.
        monotonic_cst: 1 or -1 by column. The prediction then never falls, or never rises, as that column rises.
        time_limit: Seconds for the whole fit. Spare time goes into more members, and too little leaves rows out.
        callbacks: Functions of the first member's run, called after each epoch, as in `lamella.fit`.
        solver: "muon", "adamw", "adam", "sgd" or "lbfgs".
        max_iter: The most epochs.
        batch_size: The rows in a step. "auto" follows from the number of rows.
        shuffle: Whether each epoch takes the rows in a new order.
        learning_rate_init: The learning rate.
        learning_rate: Its schedule: "cosine", "constant", "adaptive", or for SGD "invscaling".
        power_t: The exponent of "invscaling".
        momentum: For SGD and Muon.
        nesterovs_momentum: Whether that momentum is Nesterov's.
        beta_1: Adam's decay of its mean gradient.
        beta_2: Adam's decay of its mean squared gradient.
        epsilon: What Adam adds to its denominator.
        max_fun: The most evaluations of the loss that L-BFGS makes.
        alpha: An L2 penalty, as in scikit-learn.
        weight_decay: Decoupled decay of the weight matrices.
        dropout: One rate, or one for each hidden layer.
        clip_norm: The greatest length of the gradient.
        early_stopping: Whether each member keeps its best epoch on the rows that it holds out.
        validation_fraction: The share of the rows that each member holds out.
        n_iter_no_change: Training stops after so many epochs with no gain.
        tol: The least gain that counts.
        warm_start: Whether `fit` goes on from the model that the estimator has.
        random_state: A seed, which makes a fit repeat.
        precision: "bfloat16" rounds the operands of training's matrix products, on a CPU that can. "auto" does so where
            that is faster, and "float32" never does. Prediction is always in float32.
        engine: "native" for compiled code, "numpy" or "torch". "auto" compiles where that repays.
        device: "cpu", "cuda", "cuda:N" or "auto", for training.
        n_jobs: The most threads. By default, there is one for each core.
        verbose: Whether to draw a progress bar. A notebook shows one for a long fit anyway.
"""
