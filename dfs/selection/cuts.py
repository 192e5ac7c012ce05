"""Rules that cut one ranking: `--k`, `--fraction`, `--fdr` and `--probes`."""

from math import ceil

import numpy as np

from dfs.methods.base import Method, Scores, assess, rounding
from dfs.notes import Note
from dfs.selection.choice import Choice
from dfs.selection.probing import with_probes
from dfs.selection.rule import Rule
from dfs.summaries.significance import discoveries
from dfs.table.dataset import View


async def cut(method: Method, view: View, rule: Rule) -> Choice:
    if rule.probes is not None:
        choice = await _above_probes(method, view, rule.probes)
    elif rule.fdr is not None:
        scores = await assess(method, view)
        significant = discoveries(scores.fields.get("p_value", scores.score), rule.fdr)
        choice = Choice(scores, significant, {"name": "fdr", "fdr": rule.fdr})
    else:
        count = rule.k or max(1, ceil((rule.fraction or 0) * len(view.units()) - 1e-9))
        scores = await assess(method.needing(len(view) if view.dataset.columns.sets else count), view)
        choice = Choice(scores, top(scores, view, count), {"name": "k" if rule.k else "fraction", "k": count})
        if (found := np.unique(view.unit_numbers()[choice.selected]).size) < count:
            message = f"{count:,} columns were asked for, and only {found:,} have a score."
            scores.notes.append(Note("fewer_than_asked", message))
    units = view.unit_numbers()
    choice.selected = (
        np.isin(units, units[choice.selected]) & (choice.scores.status == "ok")
    ) | view.always_kept
    return choice


def top(scores: Scores, view: View, count: int) -> np.ndarray:
    """The mask of the best `count` columns that have a score. A set counts as one, and those always kept come first."""
    units, order, scored = view.unit_numbers(), scores.order(), scores.status == "ok"
    kept = list(dict.fromkeys(units[view.always_kept]))
    best = list(dict.fromkeys([*kept, *units[order[scored[order]]]]))[: max(count, len(kept))]
    return (np.isin(units, best) & scored) | view.always_kept


async def _above_probes(method: Method, view: View, count: int) -> Choice:
    probed = await with_probes(view, method, count)
    scores, real = await assess(method.needing(len(probed)), probed), np.arange(len(probed)) < len(view)
    order, scored = scores.order(), scores.status == "ok"
    probes = order[scored[order] & ~real[order]]
    beats, line = scored.copy(), None
    if len(probes):
        line, place = float(scores.score[probes[0]]), np.argsort(order)
        beats &= place < place[probes[0]]
        # A tie puts a real column first, but does not beat the probe.
        beats &= ~(np.abs(scores.score - line) <= rounding(scores.score))
    scores = scores.narrowed(real)
    if count < 10:
        message = (
            f"--probes {count} lets about {1 / (count + 1):.0%} of useless columns through, and 20 about 5%."
        )
        scores.notes.append(Note("few_probes", message))
    return Choice(scores, beats[real], {"name": "probes", "probes": count, "probe_score": line})
