"""Cost against time for one workload."""

from pathlib import Path

from benchmarks.contenders import CONTENDERS, EFFORTS
from benchmarks.kmeans import READ
from benchmarks.results import Race

_OURS = "#c2410c"
_PEERS = ("#1d4ed8", "#0f766e", "#6b21a8")
_MARKERS = "s^vD"


def plot_race(race: Race, title: str, path: Path) -> None:
    """Lower and farther left is better. A contender has the same marker in every plot."""
    import matplotlib
    from matplotlib.figure import Figure

    finished = {name: entry for name, entry in race.items() if entry.get("cost")}
    lowest = min(entry.get("cost") for entry in finished.values())
    places = {name: (e.get("seconds"), 100 * (e.get("cost") / lowest - 1)) for name, e in finished.items()}
    figure = Figure(figsize=(8.4, 4), layout="constrained")
    axes = figure.subplots()
    if efforts := [name for name in EFFORTS if name in places]:
        axes.plot(*zip(*map(places.get, efforts), strict=True), "o-", color=_OURS, label="daskclust", zorder=3)
    for name in efforts:
        axes.annotate(name.split()[1], places[name], (5, 4), textcoords="offset points", color=_OURS)
    for i, name in enumerate(name for name in CONTENDERS if name not in EFFORTS):
        color = _OURS if race[name].ours else _PEERS[i // 4]
        if name in places:
            axes.plot(*places[name], _MARKERS[i % 4], color=color, label=name)
        elif race[name].capped:
            axes.plot([], [], " ", label=f"{name}: over {race[name].figures['seconds']:g} s")
    if race[READ].n_seeds:
        axes.axvline(race[READ].get("seconds"), color="gray", linestyle=":", label=READ)
    axes.set(xscale="log", xlabel="Seconds from the store to centers", ylabel="Cost above the lowest", title=title)
    axes.set_yscale("symlog", linthresh=1)
    axes.set_yticks([0, 0.5, 1, 2, 5, 10, 20, 50, 100, 1000])
    axes.set_ylim(-0.25, max(1.2, 1.4 * max(excess for _, excess in places.values())))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter("")
    axes.yaxis.set_major_formatter("{x:g}%")
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right center", frameon=False, fontsize="small")
    path.parent.mkdir(parents=True, exist_ok=True)
    # Text stays text, and ids are fixed, so the file is small and changes only with the figures.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "daskclust"}):
        figure.savefig(path, metadata={"Date": None})
