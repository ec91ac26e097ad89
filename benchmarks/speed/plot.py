from statistics import median

from matplotlib.figure import Figure

COLOURS = {
    "Lamella": "#c2410c",
    "JAX": "#1d4ed8",
    "torch.compile": "#0f766e",
    "PyTorch": "#6b7280",
    "scikit-learn": "#a78bfa",
}


def plot(results, path):
    figure = Figure(figsize=(8, 3.8), layout="constrained")
    axis = figure.subplots()
    for (name, colour), marker in zip(COLOURS.items(), "Dos^v", strict=True):
        points = [
            (median(r["times"][name]) / median(r["times"]["Lamella"]), r["name"]) for r in results if name in r["times"]
        ]
        if points:
            axis.scatter(*zip(*points, strict=True), label=name, color=colour, marker=marker, zorder=3)
    ticks = [1, 2, 5, 10, 20, 50, 100]
    axis.set(xscale="log", xlabel="Time for an epoch, as a multiple of Lamella's")
    axis.set_xticks(ticks, [f"{tick}×" for tick in ticks])
    axis.invert_yaxis()
    axis.grid(color="#e5e7eb")
    axis.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=5, frameon=False)
    figure.savefig(path, dpi=120)
