"""Up to 0.14, Hermes also wrote each chat to a file. Some chats reached only that."""

from pathlib import Path

from hermes.portal.sources.files import entries

_OPENING, _ENDING = "session_", ".json"


def filed_sessions(folder: Path) -> frozenset[str]:
    """The ids that have such a file. No file is opened."""
    names = (each.name for each in entries(folder))
    return frozenset(
        name[len(_OPENING) : -len(_ENDING)]
        for name in names
        if name.startswith(_OPENING) and name.endswith(_ENDING)
    )
