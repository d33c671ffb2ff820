"""What a race is, and how one is timed and judged."""

import gc
import time
import tracemalloc
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from race.peers import restore_dropped_names

ROWS = {}
LONG = 4.0  # seconds: a peer this slow is timed once


@dataclass
class Race:
    """Entrants map a seed to a result, and `loss` maps a result to a number, lower being better.

    The first peer sets the bar. A time counts if its loss is within `slack` (relative) plus
    `margin` (absolute) of the bar; ours must also be under `limit`.
    """

    ours: Callable
    peers: dict[str, Callable]
    loss: Callable
    slack: float = 1e-3
    margin: float = 0.0
    limit: float = np.inf
    seeds: tuple[int, ...] = (0,)  # times and losses are averaged over several
    to_the_bar: Callable | None = None  # bar -> an entrant of ours that stops there


def row(name, workload, target):
    """Register a function that builds a `Race` from the data."""

    def register(build):
        ROWS[name] = build, workload, target
        return build

    return register


def _timed(entrant, seed):
    gc.collect()
    time.sleep(0.15)  # the last entrant's idle threads spin for a while
    start = time.perf_counter()
    result = entrant(seed)
    return time.perf_counter() - start, result


def _peak_megabytes(entrant):
    """What Python and NumPy allocate; a peer's own C++ heap is not seen."""
    tracemalloc.start()
    entrant(0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def _measure(entrant, race):
    first, result = _timed(entrant, race.seeds[0])
    if first > LONG and entrant is not race.ours:
        runs = [(first, result)] + [_timed(entrant, seed) for seed in race.seeds[1:]]
    elif len(race.seeds) > 1:
        runs = [_timed(entrant, seed) for seed in race.seeds]
    else:
        runs = [min((_timed(entrant, 0) for _ in range(3)), key=lambda run: run[0])]
    return {
        "seconds": float(np.mean([run[0] for run in runs])),
        "loss": float(np.mean([race.loss(run[1]) for run in runs])),
        "megabytes": _peak_megabytes(entrant) if first < LONG or entrant is race.ours else None,
    }


def run_row(name, data):
    import race.rows  # noqa: F401  (registers the rows in a fresh process)

    restore_dropped_names()
    build, workload, target = ROWS[name]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        contest = build(data)
        peers = {peer: _measure(entrant, contest) for peer, entrant in contest.peers.items()}
        default = next(iter(peers.values()))
        if contest.to_the_bar:
            contest.ours = contest.to_the_bar(default["loss"])
        ours = _measure(contest.ours, contest)
    bar = default["loss"] + contest.slack * abs(default["loss"]) + contest.margin
    for result in peers.values():
        result["counts"] = result["loss"] <= bar
    ours["counts"] = ours["loss"] <= min(bar, contest.limit)
    fastest = min(
        (peer for peer in peers if peers[peer]["counts"]), key=lambda peer: peers[peer]["seconds"]
    )
    has_default = next(iter(peers)) == "scikit-learn"
    return {
        "name": name,
        "workload": workload,
        "target": target,
        "ours": ours,
        "peers": peers,
        "fastest": fastest,
        "ratio": peers[fastest]["seconds"] / ours["seconds"],
        "default_ratio": default["seconds"] / ours["seconds"] if has_default else None,
    }
