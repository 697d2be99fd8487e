"""Routes: whether a call stays on this machine, for each provider in each place for one."""

import json
import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from random import Random
from types import SimpleNamespace
from typing import Any
from urllib.parse import urlsplit

from oracle import UNKNOWN, Scene
from oracle.memory import SAVED_AS

PRELOAD = ("yaml", "asyncio", "openai", "httpx", "requests")
PROVIDERS = """
alibaba alibaba-coding-plan anthropic arcee azure-foundry bedrock copilot copilot-acp custom
deepinfra deepseek fireworks gemini gmi huggingface kilocode kimi-coding kimi-coding-cn lmstudio
minimax minimax-cn minimax-oauth nous novita nvidia ollama-cloud openai-api openai-codex opencode-go
opencode-zen openrouter qwen-oauth stepfun tencent-tokenhub upstage vertex xai xai-oauth xiaomi zai
""".split()  # noqa: SIM905
ADDED_IN_0_22 = """
actual ai-gateway alibaba-cn alibaba-coding-plan-cn alibaba-token-plan alibaba-token-plan-cn
commandcode commandcode-anthropic meta-ai nebius-token-factory router solstice tencent-tokenplan
""".split()  # noqa: SIM905
OTHER_NAMES = """
auto main openai ollama local vllm llama.cpp lm-studio LMStudio claude google grok hf fw or codex
azure aws qwen box custom:box custom:my-rack custom:gone off
""".split()  # noqa: SIM905
HERE, FAR = "http://127.0.0.1:9/v1", "https://models.example/v1"
NAMED = {
    "providers": {"box": {"base_url": HERE}, "off": {"base_url": HERE, "enabled": False}},
    "custom_providers": [{"name": "My Rack", "base_url": FAR}, {"name": "nous", "base_url": HERE}],
}
LOCAL = {"default": "m", "provider": "custom", "base_url": HERE}
KEY = "made-up-0123456789"


def places(own: dict[str, str]) -> tuple[dict[str, Any], dict[str, Any]]:
    """One choice in every place but the main model: the config, and a job."""
    tasks = {name: dict(own) for name in ("compression", "vision", "curator", "background_review")}
    tasks["mcp"] = own | {"api_key": KEY}
    config = {
        "auxiliary": tasks | {"approval": {"provider": "custom", "fallback_chain": [own]}},
        "fallback_providers": [own],
        "delegation": own,
        "platforms": {"discord": {"channel_overrides": {"7": own}}},
        "moa": {"presets": {"mix": {"reference_models": [own], "aggregator": own}}},
    }
    schedule = {"kind": "interval", "minutes": 60}
    return config, {"id": "j", "name": "j", "prompt": "p", "schedule": schedule} | own


def scene(name: str, model: Any, own: Any = None, managed: Any = None, **more: Any) -> Scene:
    config, job = places(own) if own else ({}, {})
    files = {"config.yaml": json.dumps({"model": model} | NAMED | config | more)}
    files |= {"cron/jobs.json": json.dumps({"jobs": [job]})} if job else {}
    files |= {"managed/config.yaml": json.dumps(managed)} if managed else {}
    return Scene(name, files, job, {"HERMES_MANAGED_DIR": "{home}/managed"})


def chosen(provider: str, address: str, key: str = "model") -> dict[str, str]:
    return {key: "m", "provider": provider} | ({"base_url": address} if address else {})


def scenes(dice: Random) -> Iterator[Scene]:
    names = [*PROVIDERS, *OTHER_NAMES]
    yield Scene("the providers that Hermes knows", {}, "names")
    for name in names:
        for address in ("", HERE):
            # The main model of each scene has the other address, to show which one is used.
            model = chosen(name, "" if address else HERE, "default")
            yield scene(f"{name} at {address!r}", model, chosen(name, address))
    for name in ADDED_IN_0_22:
        for address in ("", HERE):
            model = chosen(name, "" if address else HERE, "default")
            added = scene(f"{name} at {address!r}", model, chosen(name, address))
            yield replace(added, only_on="0.22")
    for _ in range(40):
        main, name = (
            dice.choice(dice.choice((names, OTHER_NAMES, ["custom", "lmstudio"]))) for _ in "ab"
        )
        first, second = (dice.choice(("", HERE, FAR, "http://localhost:9/anthropic")) for _ in "ab")
        title = f"{name} at {second!r}, under {main} at {first!r}"
        yield scene(title, chosen(main, first, "default"), chosen(name, second))
    for main in ("custom", "ollama", "lmstudio", "deepseek", "anthropic", "box", "auto"):
        for address in (HERE, FAR, "http://localhost:9/anthropic"):
            model = chosen(main, address, "default")
            yield scene(f"main, under {main} at {address}", model, chosen("main", ""))
    for name in ("box", "custom:box", "lmstudio", "main"):
        yield scene(f"{name} at another host", LOCAL, chosen(name, FAR))
    for name in ("box", "deepseek"):
        yield scene(f"a mixture of {name}", {"default": "mix", "provider": "moa"}, chosen(name, ""))
    yield from _other_shapes()


def _other_shapes() -> Iterator[Scene]:
    managed: list[dict[str, Any]] = [
        *({"model": model} for model in ("m2", None, {"default": "m2"}, {"base_url": FAR})),
        *({"model": {"provider": name}} for name in ("openrouter", "deepseek", "lmstudio")),
        {"auxiliary": {"compression": {"provider": "nous"}}, "delegation": {"base_url": FAR}},
        {"fallback_providers": [chosen("gemini", "")], "providers": {"box": {"base_url": FAR}}},
    ]
    for settings in managed:
        yield scene(f"managed {settings}", LOCAL, chosen("box", ""), settings)
        yield scene(
            f"top level, managed {settings}", "m", None, settings, provider="custom", base_url=HERE
        )
    yield scene("api_base", {"default": "m", "provider": "custom", "api_base": HERE})
    yield scene("model.url", {"default": "m", "provider": "deepseek", "url": HERE})
    yield scene("older curator", LOCAL, curator={"auxiliary": chosen("deepseek", "")})
    text = f"# café\nmodel:\n  default: m\n  provider: custom\n  base_url: {HERE}\n"
    hosted = "# café\nmodel:\n  provider: openrouter\n"
    for encoding, save in SAVED_AS.items():
        yield Scene(f"config.yaml as {encoding}", {"config.yaml": save(text)})
        files: dict[str, str | bytes] = {"config.yaml": text, "managed/config.yaml": save(hosted)}
        yield Scene(f"managed as {encoding}", files, None, {"HERMES_MANAGED_DIR": "{home}/managed"})
    for own in ({"base_url": HERE}, {"base_url": HERE, "api_key": KEY}, {}):
        yield scene(f"speech with {own}", LOCAL, stt={"provider": "openai", "openai": own})


def hermes_says(ask: Any) -> dict[str, object]:
    # Or importing a provider's adapter tries to install packages and to find AWS credentials.
    os.environ.update(HERMES_DISABLE_LAZY_INSTALLS="1", AWS_EC2_METADATA_DISABLED="true")
    from hermes_cli.auth import PROVIDER_REGISTRY
    from hermes_cli.config import load_config

    if ask == "names":
        missing = {known.id for known in PROVIDER_REGISTRY.values()} - {*PROVIDERS, *ADDED_IN_0_22}
        return {"providers with no scene": sorted(missing)}
    _sign_in_everywhere()
    ways = _ways(load_config(), ask)
    return {key: _verdict(calls) for key, calls in ways.items()}


def _ways(config: dict[str, Any], job: Any) -> dict[str, list[Callable[[], Any]]]:
    """For each route, the calls into Hermes that give its address."""
    from agent import auxiliary_client as side
    from agent import background_review, curator
    from hermes_cli.fallback_config import get_fallback_chain
    from hermes_cli.moa_config import resolve_moa_preset
    from hermes_cli.runtime_provider import resolve_runtime_provider

    try:
        from tools.cronjob_job_args import _validate_cron_base_url
        from tools.delegate_tool_config import _resolve_delegation_credentials
        from tools.transcription_cloud import _resolve_openai_audio_client_config
    except ImportError:  # where 0.19 has them
        from tools.cronjob_tools import _validate_cron_base_url
        from tools.delegate_tool import _resolve_delegation_credentials
        from tools.transcription_tools import _resolve_openai_audio_client_config

    def agent(own: Any, with_address: bool = True) -> Any:
        address = own.get("base_url") if with_address else None
        found = resolve_runtime_provider(requested=own.get("provider"), explicit_base_url=address)
        if found["provider"] == "moa":
            return agent(resolve_moa_preset(config["moa"], "mix")["aggregator"])
        return found["base_url"]

    def task(name: str) -> Any:
        return side.get_text_auxiliary_client(name)[0].base_url

    def vision() -> Any:
        provider, model, address, key, _ = side._resolve_task_provider_model("vision")
        found = side.resolve_vision_provider_client(provider, model, base_url=address, api_key=key)
        return found[1].base_url

    def spare(own: Any) -> Any:
        return side._resolve_fallback_entry(own)[0].base_url

    def curate() -> Any:
        found = curator._resolve_review_runtime(config)
        return agent({"provider": found.provider, "base_url": found.explicit_base_url})

    def review() -> Any:
        main = SimpleNamespace(provider="", model="", _current_main_runtime=dict)
        return background_review._resolve_review_runtime(main)["base_url"] or agent({})

    def subagent() -> Any:
        return _resolve_delegation_credentials(config["delegation"], None)["base_url"] or agent({})

    ways: dict[str, list[Callable[[], Any]]] = {"model": [partial(agent, {})]}
    if job or "auxiliary" in config["curator"]:
        ways["auxiliary.curator"] = [curate]
    if config["stt"].get("provider") == "openai":
        ways["stt"] = [lambda: _resolve_openai_audio_client_config()[1]]
    if not job:
        return ways
    first, chain = get_fallback_chain(config)[0], config["auxiliary"]["approval"]["fallback_chain"]
    # The portal says where a job would send text, and does not predict that it is refused.
    if not _validate_cron_base_url(job["provider"], job.get("base_url")):
        ways["job.j"] = [partial(agent, job)]
    if job["provider"] != "auto":
        ways["channel.discord.7"] = ways["moa.mix.aggregator"] = [partial(agent, job, False)]
    return ways | {
        "auxiliary.compression": [partial(task, "compression")],
        "auxiliary.mcp": [partial(task, "mcp")],
        "auxiliary.vision": [vision],
        "auxiliary.background_review": [review],
        "auxiliary.approval.fallback_chain.1": [partial(spare, chain[0])],
        "fallback.1": [partial(agent, first), partial(spare, first)],
        "delegation": [subagent],
        "auxiliary": [partial(task, "title_generation")],
    }


def _verdict(ways: list[Callable[[], Any]]) -> str:
    hosts = set()
    for way in ways:
        try:
            hosts.add(urlsplit(str(way() or "")).hostname)
        except (ValueError, RuntimeError, AttributeError):  # refused, or no client was made
            continue
    hosts.discard(None)
    return "unusable" if not hosts else "local" if hosts <= {"127.0.0.1", "localhost"} else "remote"


def _sign_in_everywhere() -> None:
    """Made-up keys, and stand-ins for the logins, which would need a network."""
    from agent import anthropic_adapter, auxiliary_client, bedrock_adapter, vertex_adapter
    from hermes_cli import auth, runtime_provider

    known = auth.PROVIDER_REGISTRY
    names = [name for provider in known.values() for name in provider.api_key_env_vars[:1]]
    os.environ.update(dict.fromkeys((*names, "OPENROUTER_API_KEY"), KEY))
    os.environ["COPILOT_GITHUB_TOKEN"] = f"gho_{KEY}"  # 0.22 checks its form
    if find_spec("hermes_cli.local_runtime"):  # as if its llama.cpp server were running
        from hermes_cli.local_runtime import endpoint

        endpoint.resolve_llamacpp_endpoint = lambda **_: {"base_url": HERE, "api_key": KEY}

    def login(provider: str, *_: Any, **__: Any) -> dict[str, str]:
        return {"api_key": KEY, "base_url": known[provider].inference_base_url}

    def client(provider: str, *_: Any, **__: Any) -> tuple[SimpleNamespace, str]:
        return SimpleNamespace(**login(provider)), "m"

    logins = {"nous": "nous", "codex": "openai-codex", "xai_oauth": "xai-oauth"}
    for word, provider in (logins | {"qwen": "qwen-oauth"}).items():
        setattr(runtime_provider, f"resolve_{word}_runtime_credentials", partial(login, provider))
    auth.resolve_minimax_oauth_runtime_credentials = partial(login, "minimax-oauth")
    auth.resolve_external_process_provider_credentials = login
    runtime_provider.resolve_external_process_provider_credentials = login
    auxiliary_client._create_openai_client = SimpleNamespace  # a real one takes 0.1 s to make
    auxiliary_client._try_nous = partial(client, "nous")
    auxiliary_client._build_codex_client = partial(client, "openai-codex")
    auxiliary_client._build_xai_oauth_aux_client = partial(client, "xai-oauth")
    vertex_adapter.get_vertex_config = lambda: (KEY, "https://aiplatform.googleapis.com/v1")
    vertex_adapter.has_vertex_credentials = bedrock_adapter.has_aws_credentials = lambda: True
    anthropic_adapter.build_anthropic_client = lambda *_, **__: SimpleNamespace()
    anthropic_adapter.build_anthropic_bedrock_client = lambda *_, **__: SimpleNamespace()


def portal_says(get: Callable[[str], Any], ask: Any) -> dict[str, object]:
    if ask == "names":
        return {"providers with no scene": []}
    [routing] = get("/agents/default.json?collection=routing")["sections"]
    if routing["count"]["value"] is None:  # Hermes runs without the file, on whichever key it has
        return {"model": UNKNOWN}
    reaches = {route["id"]: route["values"]["reach"] for route in routing["records"]}
    return {key: UNKNOWN if reach == "automatic" else reach for key, reach in reaches.items()}
