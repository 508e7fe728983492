"""Public data sets, and a simulated cohort that needs no download."""

from cytokit.datasets._public import fetch, load, table
from cytokit.datasets._simulate import example, simulate

__all__ = ["example", "fetch", "load", "simulate", "table"]
