"""A model's price: from the operator's settings, else from the price lists that Hermes keeps."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import Files
from hermes.portal.sources.home import Profile
from hermes.portal.sources.settings import Price, Settings
from hermes.portal.store.ledger import Ledger
from hermes.portal.store.spend import MAIN_TASK, Bill, Line, Spend, total
from hermes.portal.text.values import as_mapping, as_number

_MILLION = 1_000_000
_MOST_BYTES = 32 * 2**20
_LISTS_KEPT_SECONDS = 2.0
# To split a stored cost into prompt and reply where the model's own prices are not known.
_USUAL_RATIOS = Price(input=1, output=5, cache_read=0.1, cache_write=1.25)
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
    is_own: bool  # the operator set it

    def cost(self, spend: Spend) -> float:
        return _cost(self.price, spend)


class SavedLists(NamedTuple):
    lists: Sequence[tuple[Path, PriceList]]
    problems: Sequence[Unreadable]


def find_price(context: Context, profile: Profile, model: str, provider: str = "") -> Quote | None:
    """Hermes's lists are read only when the settings have no price."""
    settings = context.settings()
    if name := setting_for(settings, model, provider):
        return Quote(settings.prices[name], settings.path, name, True)
    model, provider = model.lower(), provider.lower()
    if provider in _OWN_MACHINE:
        return None
    for entry in (f"{_LISTED_AS.get(provider, provider)}/{model}", model):
        for path, prices in saved_lists(context, profile).lists:
            if price := prices.get(entry):
                return Quote(price, path, entry, False)
    return None


def setting_for(settings: Settings, model: str, provider: str) -> str | None:
    """The name under which the operator has priced a model."""
    written = {name.lower(): name for name in settings.prices}
    return written.get(f"{provider}/{model}".lower()) or written.get(model.lower())


def priced(bill: Bill, quote_of: Callable[[str, str], Quote | None]) -> Bill:
    """The bill with today's prices on the tokens for which Hermes stored no cost."""

    def priced_line(line: Line) -> Line:
        if not (tokens := line.spend.tokens_without_estimate):
            return line
        bare = Spend(*line.spend[:6], actual=line.spend.actual)
        if not (quote := quote_of(line.model, line.provider)):
            return line._replace(spend=bare._replace(unpriced_tokens=tokens))
        usd = quote.cost(bare)
        own, listed = (tokens, 0) if quote.is_own else (0, tokens)
        spend = bare._replace(
            usd=usd, added_usd=usd, own_price_tokens=own, list_price_tokens=listed
        )
        return line._replace(spend=spend)

    lines = tuple(map(priced_line, bill.lines))
    if lines == bill.lines:
        return bill
    return bill._replace(spend=total(line.spend for line in lines), lines=lines)


def prompt_token_cost(context: Context, profile: Profile, ledger: Ledger) -> float | None:
    """What one more token in the prompt of every main call in the ledger would have cost.

    Each model's prompts count as cached as often as they were. Calls on a subscription add
    nothing. It is None when no call has a price.
    """
    main, costs = ledger.narrowed("task", MAIN_TASK), []
    for model in main.split("model"):
        for provider, tally in main.narrowed("model", model).split("provider").items():
            spend = tally.spend
            if not spend.prompt_tokens or spend.usd <= 0 or spend.implausible:
                continue
            quote = find_price(context, profile, model, provider)
            price = quote.price if quote and quote.cost(spend) else _USUAL_RATIOS
            prompt_share = _cost(price, spend._replace(output=0)) / _cost(price, spend)
            costs.append(spend.usd * prompt_share / spend.prompt_tokens * spend.calls)
    return sum(costs) if costs else None


def saved_lists(context: Context, profile: Profile) -> SavedLists:
    readers: dict[str, Callable[[Files, Path], PriceList]] = {
        "cache/openrouter_model_metadata.json": _openrouter,
        "models_dev_cache.json": _models_dev,
    }

    def read_all() -> SavedLists:
        lists, problems = [], []
        for folder in dict.fromkeys((profile.path, profile.root.path)):
            for name, read in readers.items():
                try:
                    lists.append((folder / name, context.cached(folder / name, read)))
                except Unreadable as error:
                    if not error.missing:
                        problems.append(error)
        return SavedLists(lists, problems)

    return context.cache.get(("price lists", profile), read_all, max_age=_LISTS_KEPT_SECONDS)


def _cost(price: Price, spend: Spend) -> float:
    tokens = spend.input, spend.output, spend.cache_read, spend.cache_write
    return sum(count * usd for count, usd in zip(tokens, price, strict=True)) / _MILLION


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
    agreed = {
        name: own[0] for name, own in offers.items() if len({price[:2] for price in own}) == 1
    }
    return agreed | found


def _price(given: object, keys: tuple[str, ...], scale: int) -> Price | None:
    """OpenRouter writes -1 for a price that depends on the model that it picks."""
    amounts = [as_number(as_mapping(given).get(key)) for key in keys]
    fresh, output = amounts[:2]
    if fresh is None or output is None:
        return None
    known = [fresh if amount is None else amount for amount in amounts]
    if not all(0 <= amount < _MILLION for amount in known):
        return None
    return Price._make(round(amount * scale, 9) for amount in known)
