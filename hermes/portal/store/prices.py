"""A model's price: from the operator's settings, else from the price lists that Hermes keeps."""

from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import Files
from hermes.portal.sources.home import Profile
from hermes.portal.sources.settings import Price
from hermes.portal.store.spend import Spend
from hermes.portal.text.values import as_mapping, as_number

_MILLION = 1_000_000
_MOST_BYTES = 32 * 2**20
_OPENROUTER_KEYS = ("prompt", "completion", "input_cache_read", "input_cache_write")
# What a hosted copy of a model costs says nothing about one that these serve.
_OWN_MACHINE = ("ollama", "lmstudio", "lm-studio", "vllm", "llamacpp", "llama.cpp", "local")
# Hermes's name for a provider, where models.dev has another.
_LISTED_AS = {
    "gemini": "google",
    "openai-codex": "openai",
    "copilot": "github-copilot",
    "opencode-zen": "opencode",
    "kilocode": "kilo",
    "fireworks": "fireworks-ai",
    "novita": "novita-ai",
    "qwen-oauth": "alibaba",
    "xai-oauth": "xai",
    "minimax-oauth": "minimax",
    **dict.fromkeys(("kimi", "kimi-coding", "kimi-coding-cn", "moonshot"), "kimi-for-coding"),
}

PriceList = Mapping[str, Price]  # by name in lower case


class Quote(NamedTuple):
    price: Price
    path: Path
    entry: str  # its name in that file

    def cost(self, spend: Spend) -> float:
        tokens = spend.input, spend.output, spend.cache_read, spend.cache_write
        return sum(count * usd for count, usd in zip(tokens, self.price, strict=True)) / _MILLION


class Prices:
    """The prices that one profile knows. Hermes's lists are read only when settings lack one."""

    def __init__(self, context: Context, profile: Profile) -> None:
        self._context, self._profile = context, profile
        self.problems: list[Unreadable] = []

    def quote(self, model: str, provider: str = "") -> Quote | None:
        settings, model, provider = self._context.settings(), model.lower(), provider.lower()
        written = {name.lower(): name for name in settings.prices}
        if name := written.get(f"{provider}/{model}") or written.get(model):
            return Quote(settings.prices[name], settings.path, name)
        if provider in _OWN_MACHINE:
            return None
        for entry in (f"{_LISTED_AS.get(provider, provider)}/{model}", model):
            for path, prices in self._lists:
                if price := prices.get(entry):
                    return Quote(price, path, entry)
        return None

    @cached_property
    def _lists(self) -> list[tuple[Path, PriceList]]:
        readers: dict[str, Callable[[Files, Path], PriceList]] = {
            "cache/openrouter_model_metadata.json": _openrouter,
            "models_dev_cache.json": _models_dev,
        }
        found = []
        for folder in dict.fromkeys((self._profile.path, self._profile.root.path)):
            for name, read in readers.items():
                try:
                    found.append((folder / name, self._context.cached(folder / name, read)))
                except Unreadable as error:
                    self.problems += [] if error.missing else [error]
        return found


def _openrouter(files: Files, path: Path) -> PriceList:
    found = {}
    for model, about in as_mapping(files.read_json(path, _MOST_BYTES)).items():
        if price := _price(as_mapping(about).get("pricing"), _OPENROUTER_KEYS, _MILLION):
            found[model.lower()] = found[f"openrouter/{model.lower()}"] = price
    return found


def _models_dev(files: Files, path: Path) -> PriceList:
    """By `provider/model`, and by the model alone where all who charge for it agree."""
    found: dict[str, Price] = {}
    offers: dict[str, list[Price]] = {}
    for provider, own in as_mapping(files.read_json(path, _MOST_BYTES)).items():
        for model, about in as_mapping(as_mapping(own).get("models")).items():
            if price := _price(as_mapping(about).get("cost"), Price._fields, 1):
                found[f"{provider}/{model}".lower()] = price
                offers.setdefault(model.lower(), []).extend([price] if any(price) else [])
    agreed = {name: own[0] for name, own in offers.items() if len({e[:2] for e in own}) == 1}
    return agreed | found


def _price(given: object, keys: tuple[str, ...], scale: int) -> Price | None:
    """OpenRouter writes -1 for a price that depends on the model that it picks."""
    amounts = [as_number(as_mapping(given).get(key)) for key in keys]
    fresh, output = amounts[:2]
    if fresh is None or output is None or not all(0 <= (e or 0) < _MILLION for e in amounts):
        return None
    return Price._make(round((fresh if e is None else e) * scale, 9) for e in amounts)
