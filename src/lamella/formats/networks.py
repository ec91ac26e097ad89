"""Networks as plain data: each layer's class and settings, and the arrays by name."""

import inspect
from collections.abc import Iterable

import numpy as np

from lamella import nn
from lamella.hints import Stored

_BUILT_IN = {name: kind for name, kind in vars(nn).items() if isinstance(kind, type) and issubclass(kind, nn.Layer)}


class UnknownLayerError(Exception):
    """A file names a layer that is not Lamella's."""


def _is_plain(value: object) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    if isinstance(value, dict):
        return all(_is_plain(key) and _is_plain(item) for key, item in value.items())
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "biuf"
    return isinstance(value, int | float | str)


def _plain_attributes(net: nn.Layer) -> dict[str, Stored]:
    """The numbers and arrays of each layer, by its name. An author's constructor may draw them at random."""
    return {
        place: {name: value for name, value in vars(layer).items() if _is_plain(value)}
        for place, layer in net.named_layers()
    }


def network_tree(net: nn.Layer) -> Stored:
    """Raises if the network could not be built again from it."""
    layers: dict[nn.Layer, int] = {}
    described = []

    def describe(layer: nn.Layer) -> int:
        if layer not in layers:
            takes_layers = type(layer).__init__ in (nn.Sequential.__init__, nn.WideAndDeep.__init__)
            inner = [describe(child) for child in layer] if isinstance(layer, nn.Sequential) and takes_layers else []
            own = _BUILT_IN.get(type(layer).__name__) is not type(layer)
            layers[layer] = len(layers)
            described.append({"class": type(layer).__name__, "own": own, "settings": layer.settings(), "layers": inner})
        return layers[layer]

    describe(net)
    for layer in (layer for layer in layers if type(layer).__init__ is not nn.Sequential.__init__):
        wanted = inspect.signature(type(layer)).parameters.keys() - {"args", "kwargs"}
        if (lacking := wanted - layer.settings().keys()) and described[layers[layer]]["own"]:
            raise TypeError(f"To be saved, {type(layer).__name__} must keep its argument as self.{min(lacking)}.")
        settings = layer.settings()
        name = type(layer).__name__
        if described[layers[layer]]["own"] and repr(type(layer)(**settings).settings()) != repr(settings):
            raise TypeError(f"To be saved, {name} must keep its arguments unchanged, under their names.")
    names = {slot: name for name, slot in net.slots().items()}
    everywhere = {
        f"{at}.{key}".lstrip("."): slot for at, part in net.named_layers() for key, slot in part.own_parameters.items()
    }
    return {
        "layers": described,
        "state": net.state_dict(),
        **({"attributes": _plain_attributes(net)} if any(entry["own"] for entry in described) else {}),
        "dtype": net.dtype.name,
        "frozen": [name for slot, name in names.items() if not slot.trainable],
        "tied": {name: names[slot] for name, slot in everywhere.items() if name != names[slot]},
    }


def build_from_tree(tree: Stored, own_layers: Iterable[type[nn.Layer]] = ()) -> nn.Layer:
    """No array is allocated until its shape is known to match one in the file."""
    kinds = {False: _BUILT_IN, True: {kind.__name__: kind for kind in own_layers}}
    budget = max(sum(array.size for array in tree["state"].values()), 1024)
    layers: list[nn.Layer] = []
    sizes: list[int] = []  # a layer may be used many times, but not astronomically many
    for entry in tree["layers"]:
        if entry["class"] not in kinds[entry["own"]]:
            name = entry["class"]
            raise UnknownLayerError(
                f"The network has a layer of its author's own. Pass it: load(path, layers=[{name}])."
            )
        sizes.append(1 + sum(sizes[number] for number in entry["layers"]))
        if sizes[-1] > budget or sum(entry["settings"].get("levels", ()) if not entry["own"] else ()) > budget:
            raise ValueError("its sizes exceed its contents")
        layers.append(kinds[entry["own"]][entry["class"]](*(layers[i] for i in entry["layers"]), **entry["settings"]))
    net = layers[-1].astype(np.dtype(tree["dtype"]))
    parts = dict(net.named_layers())
    if any(entry["own"] for entry in tree["layers"]):
        for place, attributes in tree.get("attributes", {}).items():
            vars(parts[place]).update(attributes)
    slots = net.slots()
    for name, original in tree["tied"].items():
        place, _, key = name.rpartition(".")
        setattr(parts[place], key, slots[original])
    net.load_state_dict(tree["state"])
    for name in tree["frozen"]:
        slots[name].trainable = False
    return net
