"""All that config.yaml says about plugins."""

from collections.abc import Mapping
from dataclasses import dataclass

from hermes.portal.readers.config import Config
from hermes.portal.readers.values import as_mapping, as_text, as_texts

# Of the bundled plugins in each of these folders, only the one that the setting names is used.
SELECTORS = {
    "memory": "memory.provider",
    "cron_providers": "cron.provider",
    "context_engine": "context.engine",
}
# These ask for what is built in, and that is what Hermes then uses.
_BUILT_IN = {
    *("", "builtin", "built-in", "default", "none"),
    *("compressor", "in-process", "inprocess"),
}


@dataclass(frozen=True)
class Settings:
    enabled: tuple[str, ...]
    disabled: tuple[str, ...]
    hidden_tabs: tuple[str, ...]
    selected: Mapping[str, str]  # only the settings that name something
    toolsets_on: Mapping[str, list[str]]  # by surface
    toolsets_known: Mapping[str, list[str]]
    ignored: tuple[str, ...]  # the settings that should be lists of names, and are not
    problem: str  # why the file was not read


def plugin_settings(config: Config) -> Settings:
    ignored = []

    def listed(key: str) -> tuple[str, ...]:
        value = config.get(key)
        if isinstance(value, list) and not any(isinstance(each, dict | list) for each in value):
            return tuple(dict.fromkeys(as_texts(value)))
        if value:
            ignored.append(key)
        return ()

    def by_surface(key: str) -> dict[str, list[str]]:
        return {str(name): as_texts(each) for name, each in as_mapping(config.get(key)).items()}

    chosen = {key: as_text(config.get(key)).strip() for key in SELECTORS.values()}
    return Settings(
        listed("plugins.enabled"),
        listed("plugins.disabled"),
        listed("dashboard.hidden_plugins"),
        {key: name for key, name in chosen.items() if name.lower() not in _BUILT_IN},
        by_surface("platform_toolsets"),
        by_surface("known_plugin_toolsets"),
        tuple(ignored),
        str(config.problem or ""),
    )
