"""Which rows a reader could single out, by adding and subtracting the sums of published cells.

Rows that lie in just the same cells form an atom. Any combination of cells gives each atom a coefficient. It
describes a few patients if few have a coefficient other than zero. Scaled so that its largest is 1, its
coefficients then sum in size, over patients, to at most their number. The least such sum is a linear
programme, so no set escapes, however the attributes nest. One that could be had nearly is caught too.
"""

import numpy as np
from scipy import linalg, optimize

from genfair.fairness.inputs import Bools, Floats, Ints

_ROUNDING = 1e-7


def exposed_rows(cells: Bools, clusters: Ints, smallest: int) -> Bools:
    """`cells` is [rows, cells]. Returns the rows that lie in a solvable set of under `smallest` patients."""
    _, first, atom = np.unique(np.packbits(cells, axis=1), axis=0, return_index=True, return_inverse=True)
    patterns, atom = cells[first].astype(np.float64), atom.ravel()
    owner, patient = np.unique(np.column_stack([atom, clusters]), axis=0).T
    # A patient in several atoms counts in part in each, and so never more than once in a set.
    weights = np.bincount(owner, 1 / np.bincount(patient)[patient]).astype(np.float64)
    is_small = np.bincount(owner) < smallest
    # Only a combination that is zero on every large atom can describe few patients.
    large = patterns[~is_small]
    combinations = patterns[is_small] @ linalg.null_space(large.T @ large, rcond=1e-12)
    exposed = np.full(len(patterns), False)
    exposed[is_small] = _singled_out(combinations, weights[is_small], smallest)
    return np.asarray(exposed[atom])


def _singled_out(combinations: Floats, weights: Floats, smallest: int) -> Bools:
    """`combinations` is [atoms, combinations], and spans all that a reader can form."""
    found = np.full(len(weights), False)
    if not combinations.size:
        return found
    basis, sizes, _ = np.linalg.svd(combinations * np.sqrt(weights)[:, None], full_matrices=False)
    basis = basis[:, sizes > _ROUNDING] / np.sqrt(weights)[:, None]
    bounds = [(-float(weight), float(weight)) for weight in weights]
    # The least sum of squares is a lower bound that costs nothing, and clears most atoms.
    for atom in np.flatnonzero((basis**2).sum(axis=1) * (smallest - 1) > 1 - _ROUNDING):
        # In its dual form, which has a constraint for each combination and not for each atom.
        best = optimize.linprog(
            np.append(np.zeros(len(weights)), -1),
            A_eq=np.column_stack([basis.T, -basis[atom]]),
            b_eq=np.zeros(basis.shape[1]),
            bounds=[*bounds, (0, smallest)],
        )
        found[atom] = best.fun is None or -best.fun < smallest - 1 + 1e-4
    return found
