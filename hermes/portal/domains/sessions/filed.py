"""Tell of the chats that Hermes wrote to a file and never to its store."""

from hermes.portal.readers.state_db.session_files import filed_sessions
from hermes.portal.readers.state_db.session_index import SessionTable
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.text.numbers import plural

_LISTED_EVERY_SECONDS = 5


def only_in_files(context: Context, table: SessionTable) -> str:
    folder = table.path.parent / "sessions"

    def note() -> str:
        try:
            lost = [each for each in filed_sessions(folder) if each not in table.sessions]
        except Unreadable as error:
            return "" if error.missing else f"{folder}: {error.cause}."
        if not lost:
            return ""
        return (
            f"{plural(len(lost), 'chat is', 'chats are')} only in `{folder}/session_*.json`, such"
            f" as {max(lost)}. The portal lists and counts only what is in state.db."
        )

    return context.cache.get(("filed", folder), note, max_age=_LISTED_EVERY_SECONDS)
