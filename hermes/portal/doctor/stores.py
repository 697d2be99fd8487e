"""Check one SQLite store for the tables that readers declare, reading only a sample."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

from hermes.portal.doctor.report import SAMPLED_ROWS, StoreSummary
from hermes.portal.doctor.stamps import judge_stamps
from hermes.portal.model import Observation
from hermes.portal.readers.store_samples import outline, sample
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.schema import Database, Table
from hermes.portal.text.numbers import plural

_SIMILAR, _NEARLY_THE_SAME = 0.5, 0.88
_LISTED_NAMES = 8
_BUSY = ("locked", "took over")


def examine_store(
    context: Context, source: str, path: Path, declared: Iterable[Table]
) -> tuple[StoreSummary, list[Observation]]:
    try:
        store = context.store(path)
        present, version, unused = store.read(outline)
    except Unreadable as error:
        return StoreSummary(source, path), [_unreadable(source, path.name, error)]
    summary = StoreSummary(source, path, True, sorted(present), version)
    if unused:
        return summary, [Observation("info", source, path.name, "it has no tables yet")]
    found, tables = [], merged(declared)
    undeclared = present.keys() - {table.name for table in tables}
    for table in tables:
        if table.name not in present:
            found.append(_absent_table(source, table, undeclared))
            continue
        try:
            # One read for each table, so that a damaged one hides nothing about the others.
            found += store.read(partial(_examine_table, source, table, present[table.name] or ""))
        except Unreadable as error:
            found.append(_unreadable(source, table.name, error))
    return summary, found


def merged(declared: Iterable[Table]) -> list[Table]:
    """One declaration for each table, asking for all that any of its readers does."""
    tables: dict[str, Table] = {}
    for table in declared:
        other = tables.get(table.name, table)
        required = dict.fromkeys([*other.required, *table.required])
        optional = dict.fromkeys([*other.optional, *table.optional])
        tables[table.name] = Table(
            table.name,
            list(required),
            [name for name in optional if name not in required],
            {**table.stamps, **other.stamps},
            table.in_every_release or other.in_every_release,
        )
    return list(tables.values())


def _unreadable(source: str, subject: str, error: Unreadable) -> Observation:
    if error.missing:
        return Observation("info", source, subject, "it has not been created")
    if any(word in error.cause for word in _BUSY):
        return Observation("warn", source, subject, f"it was too busy to examine: {error.cause}")
    return Observation("drift", source, subject, f"it cannot be read: {error.cause}")


def _absent_table(source: str, table: Table, others: Collection[str]) -> Observation:
    if table.in_every_release:
        detail = f"the table is missing{_closest(table.name, others)}"
        return Observation("drift", source, table.name, detail)
    return Observation("info", source, table.name, "no such table, as in some releases")


def _examine_table(source: str, table: Table, sql: str, db: Database) -> list[Observation]:
    columns = db.columns(table.name)
    stamps = [name for name in table.stamps if name in columns]
    newest, oldest = sample(db, table.name, sql, stamps, SAMPLED_ROWS)
    found = list(_examine_columns(source, table, columns))
    for at, name in enumerate(stamps, 1):
        values = [row[at] for row in newest], [row[at] for row in oldest]
        if verdict := judge_stamps(*values, table.stamps[name]):
            found.append(Observation(verdict[0], source, f"{table.name}.{name}", verdict[1]))
    return found


def _examine_columns(source: str, table: Table, columns: frozenset[str]) -> Iterator[Observation]:
    unread = sorted(columns - {*table.required, *table.optional})
    for name in table.required:
        if name not in columns:
            detail = f"the column is missing{_closest(name, unread)}"
            yield Observation("drift", source, f"{table.name}.{name}", detail)
    lacking = [name for name in table.optional if name not in columns]
    for name in lacking:
        if twins := _similar(name, unread, _NEARLY_THE_SAME):
            detail = f"the column is missing, and may have been renamed to {twins[0]}"
            yield Observation("warn", source, f"{table.name}.{name}", detail)
    if lacking:
        detail = f"lacks {plural(len(lacking), 'column')} of other releases: {_listed(lacking)}"
        yield Observation("info", source, table.name, detail)
    if unread:
        detail = f"has {plural(len(unread), 'column')} that no page reads: {_listed(unread)}"
        yield Observation("info", source, table.name, detail)


def _closest(name: str, others: Collection[str]) -> str:
    """Name what exists instead: the likeliest first, else whatever no reader asks for."""
    if close := _similar(name, others, _SIMILAR):
        return f"; the closest that exist: {', '.join(close)}"
    return f"; nothing like it is among {_listed(sorted(others))}" if others else ""


def _similar(name: str, others: Collection[str], likeness: float) -> list[str]:
    from difflib import get_close_matches

    folded = {other.lower(): other for other in sorted(others)}
    return [folded[each] for each in get_close_matches(name.lower(), folded, 3, likeness)]


def _listed(names: Sequence[str]) -> str:
    rest = len(names) - _LISTED_NAMES
    return ", ".join(names[:_LISTED_NAMES]) + (f" and {rest:,} more" if rest > 0 else "")
