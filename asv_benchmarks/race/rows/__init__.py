"""The rows of the race. Importing a module registers its rows."""

from race.rows import cuda, eigen, family, iterative, kinds, scale
from race.track import ROWS, run_row

__all__ = ["ROWS", "cuda", "eigen", "family", "iterative", "kinds", "run_row", "scale"]
