"""Count a store's tool results, and the messages that its word index holds."""

from typing import Any

from hermes.portal.readers.state_db.message_scan import MessageScan
from hermes.portal.sources.schema import Database

_INDEX_ROWS = "messages_fts_docsize"  # one row for each indexed message, far quicker to count


class MessageCounts(MessageScan):
    slice_rows = 10_000
    long_columns = ()

    def clear(self) -> None:
        self.tool_messages: int | None = 0
        self.indexed: int | None = 0

    def read(self, db: Database, rowids: str) -> list[Any]:
        tools = f"SELECT count(*) FROM messages WHERE rowid {rowids} AND role = 'tool'"
        indexed = f"SELECT count(*) FROM {_INDEX_ROWS} WHERE rowid {rowids}"
        return [
            db.value(tools) if "role" in db.columns("messages") else None,
            db.value(indexed) if db.columns(_INDEX_ROWS) else None,
        ]

    def consume(self, rows: list[Any]) -> list[int]:
        tools, indexed = rows
        self.tool_messages = None if tools is None else (self.tool_messages or 0) + tools
        self.indexed = None if indexed is None else (self.indexed or 0) + indexed
        return []
