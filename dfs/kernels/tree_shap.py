"""Exact path-dependent SHAP values of flat trees, in time linear in their size at any depth.

For one leaf, let z be the share of training rows that follow its path at a column's splits, o be 1 if
the explained row does and 0 if not, and g(t) = z (1 − t) + o t. Shapley's weights are Beta integrals, so

    SHAP value of a column = leaf value × (o − z) × ∫₀¹ product of the other columns' g(t) dt.

The product is a polynomial, which Gauss–Legendre quadrature integrates exactly from half as many points
as the path has columns. One tour of the tree carries the product down and its sum over leaves back up.
Where a path tests a column again, the lower edge takes back what the upper one credited.
"""

import numpy as np

from dfs.kernels.compiling import inline, kernel
from dfs.kernels.tree_paths import goes_left

STEP = np.dtype(
    [
        ("node", np.int32),
        ("parent", np.int32),
        ("depth", np.int32),
        ("earlier", np.int32),  # The depth of the last edge above on the same column, or 0.
        ("share", np.float64),  # z, down to this edge.
        ("earlier_share", np.float64),
        ("descending", np.bool_),
    ],
    align=True,
)

# Rows that tour a tree together. Every inner loop runs over them, and so vectorises.
_BLOCK = 128


@kernel
def plan_tour(nodes: np.ndarray, root: int, tour: np.ndarray) -> int:
    """Fill `tour` with each edge's way down and up, depth first. Return the most columns on one path."""
    path = np.empty(len(tour) + 1, np.int64)  # Per depth, the step that led down to it.
    distinct = np.zeros(len(tour) + 1, np.int64)
    here, depth, came_from, most = root, 0, -1, 0
    for place in range(len(tour)):
        node, step = nodes[here], tour[place]
        if node["column"] < 0 or came_from == node["right"]:
            tour[place] = tour[path[depth]]
            step["descending"] = False
            here, came_from, depth = step["parent"], here, depth - 1
            continue
        child = node["right"] if came_from == node["left"] else node["left"]
        earlier = depth
        while earlier and nodes[tour[path[earlier]]["parent"]]["column"] != node["column"]:
            earlier -= 1
        depth += 1
        step["node"] = child
        step["parent"] = here
        step["depth"] = depth
        step["earlier"] = earlier
        step["earlier_share"] = tour[path[earlier]]["share"] if earlier else 1.0
        step["share"] = max(step["earlier_share"] * nodes[child]["cover"] / node["cover"], 1e-300)
        step["descending"] = True
        path[depth] = place
        distinct[depth] = distinct[depth - 1] + (earlier == 0)
        here, came_from, most = child, -1, max(most, distinct[depth])
    return most


@kernel
def add_shap_values(
    nodes: np.ndarray,
    level_sets: np.ndarray,
    values: np.ndarray,
    tour: np.ndarray,
    depth: int,
    points: np.ndarray,
    weights: np.ndarray,
    matrix: np.ndarray,
    unit_of: np.ndarray,
    shap: np.ndarray,
) -> None:
    """Add one tree's SHAP values for one output to `shap` (units × rows); `values` has one per node."""
    follows = np.ones((depth + 1, _BLOCK))  # o, per depth.
    products = np.ones((depth + 1, len(points), _BLOCK))
    sums = np.zeros((depth + 1, len(points), _BLOCK))
    for first in range(0, matrix.shape[1], _BLOCK):
        size = np.uint64(min(_BLOCK, matrix.shape[1] - first))
        for place in range(len(tour)):
            step = tour[place]
            parent, node = nodes[step["parent"]], step["node"]
            if step["descending"]:
                _follow(parent, step, level_sets, matrix[parent["column"], first:], follows, size)
                if nodes[node]["column"] >= 0:
                    _carry_down(step, points, follows, products, sums, size)
            else:
                credit = shap[unit_of[parent["column"]], first:]
                is_leaf = nodes[node]["column"] < 0
                _carry_up(step, is_leaf, values[node], points, weights, follows, products, sums, credit, size)


@inline
def _follow(
    parent: np.void, step: np.void, level_sets: np.ndarray, column: np.ndarray, follows: np.ndarray, size: int
) -> None:
    threshold = parent["threshold"]
    missing_left = parent["missing_left"]
    level_set = parent["level_set"]
    is_left = step["node"] == parent["left"]
    now = follows[step["depth"]]
    before = follows[step["earlier"]]
    for row in range(size):
        left = goes_left(column[row], threshold, missing_left, level_sets, level_set)
        now[row] = before[row] * (left == is_left)


@inline
def _growth(step: np.void, t: float) -> tuple[float, float, float]:
    """g at this edge over g at the earlier one, for a row that follows both, the earlier only, or neither."""
    now, before = step["share"] * (1 - t), step["earlier_share"] * (1 - t)
    return (now + t) / (before + t), now / (before + t), now / before


@inline
def _pick(now: float, before: float, cases: tuple[float, float, float]) -> float:
    otherwise = cases[1] if before > 0 else cases[2]
    return cases[0] if now > 0 else otherwise


@inline
def _carry_down(
    step: np.void, points: np.ndarray, follows: np.ndarray, products: np.ndarray, sums: np.ndarray, size: int
) -> None:
    depth, earlier = np.uint64(step["depth"]), np.uint64(step["earlier"])
    above = np.uint64(step["depth"] - 1)
    for point in range(np.uint64(len(points))):
        growth = _growth(step, points[point])
        for row in range(size):
            factor = _pick(follows[depth, row], follows[earlier, row], growth)
            products[depth, point, row] = products[above, point, row] * factor
            sums[depth, point, row] = 0.0


@inline
def _carry_up(
    step: np.void,
    is_leaf: bool,
    value: float,
    points: np.ndarray,
    weights: np.ndarray,
    follows: np.ndarray,
    products: np.ndarray,
    sums: np.ndarray,
    credit: np.ndarray,
    size: int,
) -> None:
    depth, earlier = np.uint64(step["depth"]), np.uint64(step["earlier"])
    above = np.uint64(step["depth"] - 1)
    share = step["share"]
    earlier_share = step["earlier_share"]
    for point in range(np.uint64(len(points))):
        t, weight = points[point], weights[point]
        taken_back = (1 - earlier_share) / (earlier_share * (1 - t) + t)
        rates = (
            weight * ((1 - share) / (share * (1 - t) + t) - taken_back),
            weight * (-1 / (1 - t) - taken_back),
            0.0,
        )
        both, one, neither = _growth(step, t)
        growth = (value * both, value * one, value * neither)
        for row in range(size):
            now, before = follows[depth, row], follows[earlier, row]
            below = (
                products[above, point, row] * _pick(now, before, growth)
                if is_leaf
                else sums[depth, point, row]
            )
            sums[above, point, row] += below
            credit[row] += below * _pick(now, before, rates)
