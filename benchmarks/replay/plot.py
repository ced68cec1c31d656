"""The best speed so far against the count of trials, for each template."""

from pathlib import Path

import matplotlib.pyplot as plt

from benchmarks.replay.scores import Runs

_TRIALS = 256
_LOOKS = {
    "tunehub": {"label": "TuneHub", "color": "#1f6feb"},
    "stock": {"label": "XGBTuner", "color": "#d1603d"},
    "random": {"label": "Random", "color": "#8a8f98", "linestyle": ":"},
}


def draw(results: dict[str, dict[str, Runs]], path: Path) -> None:
    figure, (panels,) = plt.subplots(
        ncols=len(results),
        figsize=(2.8 * len(results) + 0.5, 3),
        sharey=True,
        squeeze=False,
        layout="constrained",
    )
    for panel, (template, tuners) in zip(panels, results.items(), strict=True):
        for tuner, runs in tuners.items():
            panel.plot(range(1, _TRIALS + 1), runs.curve(_TRIALS), **_LOOKS[tuner])
        panel.set_title(template, fontsize=10)
        panel.set(xscale="log", ylim=(0, 1))
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].legend(frameon=False, loc="lower right")
    panels[0].set_ylabel("share of the pool's best speed")
    figure.supxlabel("trials", fontsize=10)
    figure.savefig(path, dpi=90)
