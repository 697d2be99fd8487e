"""A quick look at any SQLite store, for doctor."""

from collections.abc import Sequence
from typing import Any

from hermes.portal.readers.values import as_text
from hermes.portal.sources.schema import Database


def outline(db: Database) -> tuple[dict[str, str], str, bool]:
    """The tables, the version that the store claims, and whether it never had a table."""
    present, version = db.tables(), None
    if "version" in db.columns("schema_version"):
        version = db.value("SELECT version FROM schema_version LIMIT 1")
    elif {"key", "value"} <= db.columns("metadata"):
        version = db.value("SELECT value FROM metadata WHERE key = 'schema_version'")
    return present, as_text(version), not present and not db.value("PRAGMA schema_version")


def sample(
    db: Database, table: str, sql: str, names: Sequence[str], rows: int
) -> tuple[list[Any], list[Any]]:
    """The rows at each end of a table, found by row id so that its size does not matter."""
    words = " ".join(sql.upper().split())
    has_rowid = not words.startswith("CREATE VIEW") and "WITHOUT ROWID" not in words
    listed = ", ".join(["rowid" if has_rowid else "0", *(f'"{name}"' for name in names)])
    select, size = f'SELECT {listed} FROM "{table}"', rows if names else 1
    if not has_rowid:
        return [], db.all(f"{select} LIMIT ?", [size])
    newest = db.all(f"{select} ORDER BY rowid DESC LIMIT ?", [size])
    earlier = f"{select} WHERE rowid < ? ORDER BY rowid LIMIT ?"
    return newest, db.all(earlier, [newest[-1][0], size]) if newest else []
