"""The rows of the race. Importing a module registers its rows."""

from race.rows import eigen, iterative, kinds
from race.track import ROWS, run_row

__all__ = ["ROWS", "eigen", "iterative", "kinds", "run_row"]
