"""Declare what a reader takes from a store, and select only what exists."""

import sqlite3
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from hermes.portal.sources.errors import Unreadable

Columns = dict[str, frozenset[str]]  # by table


@dataclass(frozen=True)
class Table:
    """The columns that a reader uses. Doctor holds this against each store."""

    name: str
    required: Sequence[str]  # in every release that has the table
    optional: Sequence[str] = ()  # added by later releases
    stamps: Mapping[str, Callable[[object], float | None]] = field(default_factory=dict)
    in_every_release: bool = True


@dataclass(frozen=True)
class DeclaredStore:
    """A store on disk, such as one profile's `state.db`, and the tables read from it."""

    label: str
    path: Path
    tables: Sequence[Table]


class Database:
    """An open read transaction. Every query is fetched whole, as a cursor would stall the agent."""

    def __init__(
        self, path: Path, connection: sqlite3.Connection, columns: Columns, schema: int
    ) -> None:
        self.schema = schema  # changes when any table, index or trigger does
        self.path, self._connection, self._columns = path, connection, columns

    def all(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        return self._connection.execute(sql, parameters).fetchall()

    def value(self, sql: str, parameters: Sequence[object] = ()) -> Any:
        rows = self.all(sql, parameters)
        return rows[0][0] if rows else None

    def tables(self) -> dict[str, str]:
        """Each table and view with the SQL that made it."""
        return dict(self.all("SELECT name, sql FROM sqlite_master WHERE type IN ('table', 'view')"))

    def columns(self, table: str) -> frozenset[str]:
        """The table's columns; empty when there is no such table."""
        if table not in self._columns:
            quoted = table.replace('"', '""')
            rows = self.all(f'PRAGMA table_info("{quoted}")')
            self._columns[table] = frozenset(row[1] for row in rows)
        return self._columns[table]

    def column(self, table: str, name: str, otherwise: str = "NULL") -> str:
        return name if name in self.columns(table) else otherwise

    def select(self, table: Table, names: Sequence[str] | None = None) -> str:
        """`SELECT … FROM table`, with NULL for each column that this store lacks."""
        if not self.columns(table.name):
            raise Unreadable(self.path, f"it has no table {table.name}")
        wanted = tuple(names or (*table.required, *table.optional))
        return _select(table.name, wanted, self.columns(table.name))

    def lacking(self, table: Table) -> list[str]:
        """A note for each required column that an existing table lacks."""
        present = self.columns(table.name)
        return [
            f"{self.path}: the column {table.name}.{name} is missing, so its values are unknown."
            for name in table.required
            if present and name not in present
        ]


@lru_cache(maxsize=128)
def _select(table: str, wanted: tuple[str, ...], present: frozenset[str]) -> str:
    listed = (name if name in present or name == "rowid" else f"NULL AS {name}" for name in wanted)
    return f"SELECT {', '.join(listed)} FROM {table}"
