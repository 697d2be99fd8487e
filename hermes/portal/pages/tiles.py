"""The home page's curated tiles of skills."""

from hermes.portal.domains import Registry
from hermes.portal.model import Collection


def skill_tiles(registry: Registry) -> list[Collection]:
    return [] if registry else []


def tile_styles() -> str:
    return ""
