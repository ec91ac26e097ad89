"""What a PyTorch user may type that Lamella does not have, and the line to write in its place."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_STEP = "step = lamella.TrainStep(net, loss=losses.MSE(), optimizer=optimizer), and then step(x, y) for each batch"
_LOSSES = {
    "CrossEntropyLoss NLLLoss cross_entropy": "CrossEntropy",
    "BCEWithLogitsLoss BCELoss binary_cross_entropy binary_cross_entropy_with_logits": "BinaryCrossEntropy",
    "MSELoss mse_loss": "MSE",
    "L1Loss l1_loss": "MAE",
    "HuberLoss SmoothL1Loss": "Huber",
}
_ADVICE = {names: f"Use lamella.losses.{ours}(), on raw outputs." for names, ours in _LOSSES.items()} | {
    "Module": "Use nn.Layer.",
    "functional": "Use lamella.ops.",
    "ModuleList ModuleDict ParameterList": "Use a plain list or dictionary.",
    "train": "Lamella has no modes to switch: lamella.fit, lamella.TrainStep and net.record(x) train.",
    "eval no_grad inference_mode": "Lamella has no modes to switch: net(x) always evaluates.",
    "to cuda cpu": "Give lamella.fit a device, as in device='cuda'. For float64, use net.astype(np.float64).",
    "double float": "Use net.astype(np.float64). Arrays in a batch are converted for you.",
    "backward zero_grad": f"One call makes a whole update: {_STEP}.",
    "grad": "Use step.gradients(x, y)['0.weight'], where step is a lamella.TrainStep.",
    "learning_rate": "Write optimizer.lr = 0.01.",
    "weights biases": "A layer has layer.weight and layer.bias.",
    "inplace": "Leave it out: the compiler reuses memory by itself.",
    "reduction": "A loss gives the mean. For each row's, use loss.forward(output, target).",
    "requires_grad requires_grad_ trainable": "Use layer.freeze(), and layer.freeze(False).",
    "register_buffer": "Write self.name = nn.Buffer(values).",
    "register_parameter": "Write self.name = nn.Parameter(values).",
    "register_forward_hook": "Use net[:2](x) for the values after two layers, or return them from forward.",
    "children modules named_modules": "Use net.named_children() or net.named_layers().",
    "param_groups": "Write optimizer.lr = 0.01, or optimizer.groups[0].lr = 0.01.",
    "state_dict load_state_dict": "Use pickle.dumps(optimizer), or lamella.fit(..., checkpoint=path).",
    "lr_scheduler": "Use lamella.fit(..., schedule=optim.schedules.WarmupCosine()), or write optimizer.lr = 0.01.",
    "clip_grad_norm_ utils": "To clip the gradients, write optim.Adam(clip_norm=1.0).",
    "detach": "Use ops.stop_gradient(x). Outside an objective, a weight is a NumPy array already.",
    "numpy": "Outside an objective, every value is a NumPy array already.",
    "item": "To report a value from an objective, return {'loss': loss, 'name': value}.",
    "numel": "Use x.size.",
    "size dim": "Use x.shape and x.ndim.",
    "view flatten": "Use x.reshape(x.shape[0], -1).",
    "unsqueeze": "Use x[:, None] or x[..., None].",
    "squeeze": "Use x[:, 0] or x[..., 0].",
    "permute transpose t": "Use ops.transpose(x, axes), or x.T.",
    "expand repeat expand_as": "Use ops.broadcast_to(x, shape).",
    "cat": "Use ops.concatenate(parts, axis=1).",
    "chunk": "Use ops.split(x, 2, axis=1).",
    "clamp": "Use ops.clip(x, low, high).",
    "gather": "Use ops.take_along_axis(x, indices, axis=1).",
    "pow square": "Use x**2.",
    "bmm": "Use ops.einsum('mri,mio->mro', x, weights).",
    "cumprod": "Use ops.exp(ops.cumsum(ops.log(x), axis=1)).",
    "std": "Use ops.sqrt(ops.var(x, axis=1)), which divides by n.",
    "randn randn_like": "Use ops.normal(x.shape).",
    "rand rand_like": "Use ops.uniform(x.shape).",
    "zeros_like ones_like": "Use ops.broadcast_to(0.0, x.shape), with the number that you want.",
    "tensor from_numpy": "Use a NumPy array.",
}
_BY_NAME = {name: advice for names, advice in _ADVICE.items() for name in names.split()}
_WRITING = "Use net.initialize('normal:0.01'), or 'he', 'xavier' and so on; or write layer.weight[...] = values."


def no_attribute(owner: str, name: str) -> AttributeError:
    writes_in_place = name.endswith("_") and not name.startswith("_")  # as normal_ and copy_ do
    advice = _BY_NAME.get(name, _WRITING if writes_in_place else "")
    return AttributeError(f"{owner} has no attribute {name!r}. {advice}".strip())


def refuse_arguments(owner: object, arguments: dict[str, object]) -> None:
    """For a layer or a loss that takes none."""
    for name in arguments:
        advice = "It works along the last axis." if name == "dim" else _BY_NAME.get(name, "")
        raise TypeError(f"{type(owner).__name__} takes no argument {name!r}. {advice}".strip())


def no_bare_step() -> TypeError:
    return TypeError(f"optimizer.step takes a network and its gradients. {_BY_NAME['backward']}")


def with_axis(function: Callable[P, T]) -> Callable[P, T]:
    """For a function that spells PyTorch's `dim` and `keepdim` as NumPy does."""

    @functools.wraps(function)
    def checked(*args: P.args, **options: P.kwargs) -> T:
        if "dim" in options or "keepdim" in options:
            kept = ", keepdims=True" if options.get("keepdim") else ""
            axis = options.get("dim", options.get("axis", -1))
            raise TypeError(f"Lamella spells this as NumPy does: ops.{function.__name__}(x, axis={axis}{kept}).")
        return function(*args, **options)

    return checked


class LossValue(float):
    """A loss as a plain number. Nothing flows back from it."""

    __slots__ = ()

    def item(self) -> float:
        return float(self)

    def __getattr__(self, name: str) -> None:
        raise no_attribute("A loss is a plain number, which", name)

    def __reduce__(self) -> tuple[type, tuple[float]]:
        return float, (float(self),)
