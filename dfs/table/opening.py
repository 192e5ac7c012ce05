"""Opens a `Table`: finds its roles, surveys its rows and settles the task."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from dfs.engine import Engine, Job
from dfs.errors import InputError, listing, suggest
from dfs.notes import Note
from dfs.sources import Piece, Source, open_source
from dfs.table import survey
from dfs.table.columns import choose_columns
from dfs.table.dataset import Dataset, Evidence
from dfs.table.numbers import Kind, decoded, kind_of
from dfs.table.roles import Table, as_list, is_name
from dfs.table.rows import SLICES, Roles, RowCursor, RowPlan
from dfs.table.survey import MOST_CLASSES, MOST_DEALT_GROUPS, MOST_INFERRED_CLASSES, Tally

_ROLES = ("target", "weight", "group", "time")


def open_table_source(table: Table, engine: Engine, texts: list[str] | None = None) -> tuple[Source, Roles]:
    """`texts` are the columns that another table has shown to be text."""
    given = {role: getattr(table, role) for role in _ROLES if getattr(table, role) is not None}
    names = {role: str(value) if is_name(value) else f"<{role}>" for role, value in given.items()}
    extra = {names[role]: value for role, value in given.items() if not is_name(value)}
    source = open_source(table.data, engine, as_list(table.where), table.storage_options, extra, texts or ())
    roles = Roles(**({"target": source.default_target} | names))
    source.refuse_clashes(roles.names())
    source.refuse_doubts([roles.weight], "choose another --weight")
    for option, name in roles.by_option().items():
        if name not in source.schema.names:
            raise InputError(
                f"{option} {name!r} is not a column of {source.name}. {suggest(name, source.schema.names)}"
            )
        type_ = source.schema.field(name).type
        if kind_of(type_) == Kind.UNSUPPORTED or (option == "--weight" and kind_of(type_) >= Kind.DATE):
            needed = "numbers" if option == "--weight" else "numbers or text"
            raise InputError(f"{option} {name!r} holds {type_}. Name a column of {needed}.")
    return source, roles


def open_dataset(
    table: Table, source: Source, roles: Roles, engine: Engine, seed: int, known: pa.Array | None = None
) -> Dataset:
    """`known` holds the classes, where another table has settled them."""
    columns = choose_columns(table, source, roles.by_option())
    labelled = roles.target is not None and kind_of(source.schema.field(roles.target).type) == Kind.LABEL
    most_values = MOST_CLASSES if labelled or table.task == "classification" else MOST_INFERRED_CLASSES
    if roles.names() or as_list(table.where):
        jobs = [
            Job(survey.tally_piece, piece.narrowed(roles.names()), roles, most_values, seed)
            for piece in source.pieces
        ]
        tallies = engine.compute(jobs, "Counting rows")
    else:
        tallies = [
            Tally(rows=piece.rows, weight=piece.rows, weight_squares=piece.rows) for piece in source.pieces
        ]
    total = Tally()
    for tally in tallies:
        total.add(tally, most_values)
    _require_rows(total, table, source, roles)

    labels = (
        _classes(total, table, source, roles, labelled)
        if known is None
        else _known_classes(total, source, known)
    )
    sums = np.array([_by_stratum(tally, labels) for tally in tallies])
    plan = RowPlan(
        roles,
        seed,
        None,
        sums[..., 0].sum(axis=0).astype(np.int64),
        total.infinite_targets > 0,
        (total.lowest, total.highest),
    )
    if labels is not None:
        type_ = decoded(pa.chunked_array([], source.schema.field(roles.target).type)).type
        plan = replace(plan, labels=pa.array(labels, pa.float64() if pa.types.is_floating(type_) else type_))
    notes = [*source.notes, *_left_out(total, roles)]
    return _lay_out(
        Dataset(engine, source, columns, plan, [], 0.0, Evidence(1, 1), notes), table, total, sums
    )


def _require_rows(total: Tally, table: Table, source: Source, roles: Roles) -> None:
    if total.rows >= 2:
        return
    if total.without_target:
        cause = f"the target {roles.target!r} is missing in {total.without_target:,} rows. Choose another --target."
    elif total.without_weight:
        cause = (
            f"the weight {roles.weight!r} is zero in {total.without_weight:,} rows. Choose another --weight."
        )
    elif as_list(table.where):
        cause = f"the filter {listing(as_list(table.where))} leaves no more. Loosen --where."
    else:
        cause = "it holds no more. Point to a table of at least two rows."
    raise InputError(f"{source.name} has {'only one row' if total.rows else 'no rows'} to use: {cause}")


def _classes(total: Tally, table: Table, source: Source, roles: Roles, labelled: bool) -> list[Any] | None:
    """The target's classes in rising order, or None if it is a number to predict."""
    if roles.target is None:
        return None
    values, named = total.by_value, f"The target {roles.target!r}"
    if values is not None and len(values) == 1:
        raise InputError(
            f"{named} has one class only, {next(iter(values))!r}, so there is nothing to predict. "
            "Choose another --target, or loosen --where."
        )
    if table.task == "regression" and total.lowest > total.highest and not total.infinite_targets:
        raise InputError(
            f"{named} holds text, so it cannot be a regression. Leave out --task, or store numbers."
        )
    kind = kind_of(source.schema.field(roles.target).type)
    few_whole_numbers = (
        values is not None
        and kind < Kind.DATE
        and all(isinstance(value, bool) for value in values)
        | (total.rows >= 2 * len(values) and all(_is_whole(value) for value in values))
    )
    if table.task == "regression" or not (labelled or table.task == "classification" or few_whole_numbers):
        if table.balance:
            raise InputError(
                f"--balance needs classes, and {roles.target!r} is a regression target. Leave it out."
            )
        return None
    if values is None:
        raise InputError(
            f"{named} has over {MOST_CLASSES:,} distinct values, too many for classes. "
            "If they are numbers, store them as such and use --task regression."
        )
    return sorted(values)


def _known_classes(total: Tally, source: Source, known: pa.Array) -> list[Any]:
    labels = known.to_pylist()
    if total.by_value is None or (new := [value for value in total.by_value if value not in labels]):
        which = "many classes" if total.by_value is None else f"the classes {listing(new)}"
        raise InputError(
            f"{source.name} has {which}, which the training rows lack. Remove those rows, or train on some."
        )
    return labels


def _is_whole(value: Any) -> bool:
    return hasattr(value, "__float__") and float(value).is_integer()


def _by_stratum(tally: Tally, labels: list[Any] | None) -> Any:
    if labels is None:
        return [[tally.rows, tally.weight, tally.weight_squares]]
    return [(tally.by_value or {}).get(label, np.zeros(3)) for label in labels]


def _left_out(total: Tally, roles: Roles) -> list[Note]:
    counts = [
        ("missing_target", total.without_target, roles.target, "rows have no target and are left out."),
        ("zero_weight", total.without_weight, roles.weight, "rows have weight 0 and are left out."),
        (
            "infinite_target",
            total.infinite_targets,
            roles.target,
            "targets are infinite: extremes for ranks, bins and models, and missing for sums.",
        ),
    ]
    return [Note(code, f"{count:,} {text}", (str(name),)) for code, count, name, text in counts if count]


def _lay_out(dataset: Dataset, table: Table, total: Tally, sums: np.ndarray) -> Dataset:
    """Balance the classes, number the rows and cut the slices. `sums` is pieces × classes × (rows, Σw, Σw²)."""
    plan, notes, before_sampling = dataset.plan, dataset.notes, _starts(sums)

    def place(plan: RowPlan) -> list[tuple[Piece, RowCursor]]:
        starts = zip(dataset.source.pieces, _starts(sums), before_sampling, strict=True)
        return [(piece, RowCursor(plan, start, before)) for piece, start, before in starts]

    def over_pieces(function: Callable[..., Any], label: str) -> list[Any]:
        jobs = [Job(function, piece.narrowed(plan.roles.names()), cursor) for piece, cursor in place(plan)]
        return dataset.engine.compute(jobs, label)

    if table.balance:
        dataset.require_target("--balance")
    if table.balance == "downsample":
        plan = replace(plan, downsampled_from=plan.sizes, sizes=np.full_like(plan.sizes, plan.sizes.min()))
        sums = np.array(over_pieces(survey.tally_downsampled, "Downsampling"))
        notes.append(
            Note(
                "downsampled",
                f"Downsampling keeps {plan.sizes[0]:,} rows of each class, of {total.rows:,} in all.",
            )
        )

    rows, weights, squares = sums.sum(axis=0).T
    factors = (
        weights.mean() / np.where(weights > 0, weights, np.inf)
        if table.balance == "weights"
        else np.ones(len(weights))
    )
    # Weights that add up to less than the rows are shares, not counts, and their scale means nothing.
    factors *= max(1.0, rows.sum() / weights.sum())
    plan = replace(plan, weight_factors=None if (factors == 1).all() else factors)

    if plan.roles.time is not None:
        cuts = survey.cut_times(over_pieces(survey.spaced_times, "Cutting periods"), SLICES)
        plan = replace(plan, time_cuts=cuts, slices=len(cuts) + 1)
    elif plan.roles.group is not None:
        groups = total.groups if len(total.groups) <= MOST_DEALT_GROUPS else None
        plan = replace(plan, groups=groups, slices=min(SLICES, len(total.groups)))
    else:
        plan = replace(plan, slices=min(SLICES, int(plan.sizes.max())))
    pieces = [placed for placed, counts in zip(place(plan), sums, strict=True) if counts[:, 0].any()]
    weights, squares = weights * factors, squares * factors**2
    evidence = _evidence(weights, squares) if plan.classes else _regression_evidence(total, factors[0])
    return replace(dataset, plan=plan, pieces=pieces, weight=weights.sum(), evidence=evidence)


def _starts(sums: np.ndarray) -> np.ndarray:
    rows = sums[..., 0].astype(np.int64)
    return rows.cumsum(axis=0) - rows


def _regression_evidence(total: Tally, factor: float) -> Evidence:
    """Kish's effective rows, or fewer where the heavy rows have the far targets, as revenue grows with size."""
    kish = total.weight / total.weight_squares / factor
    (_, mean, spread), (squares, heavy_mean, heavy_spread) = total.spreads
    heavy = (heavy_spread + squares * (heavy_mean - mean) ** 2) * factor
    return Evidence(kish, spread / heavy if spread < 0.9 * kish * heavy else kish)


def _evidence(weights: np.ndarray, squares: np.ndarray) -> Evidence:
    """Kish's effective rows, or fewer where the weights differ by class and so hit just what is being tested."""
    weights, squares = weights[weights > 0], squares[weights > 0]
    kish = weights.sum() / squares.sum()
    if len(weights) == 1 or (weights == squares).all():
        return Evidence(kish, kish)
    roots = np.sqrt(weights / weights.sum())
    contrasts = np.eye(len(weights)) - np.outer(roots, roots)
    inflation = np.linalg.eigvalsh(contrasts * (squares / weights) @ contrasts)[1:]
    typical, worst = (
        by_class if by_class < 0.9 * kish else kish
        for by_class in (1 / inflation.mean(), 1 / inflation.max())
    )
    return Evidence(typical, worst)
