"""The model providers of Hermes 0.19, and the endpoints that config.yaml adds to them."""

from functools import cache
from typing import Any

from hermes.portal.readers.config import Config
from hermes.portal.readers.values import as_flag, as_mapping, as_text

# Name, host, then other names. Those with * work for the main model, but not for side tasks.
_PROVIDERS = """
alibaba dashscope-intl.aliyuncs.com dashscope* alibaba-cloud* qwen-dashscope*
alibaba-coding-plan coding-intl.dashscope.aliyuncs.com alibaba_coding* alibaba-coding*
alibaba-coding-plan - alibaba_coding_plan* dashscope-coding*
anthropic api.anthropic.com claude claude-code claude-oauth*
arcee api.arcee.ai arcee-ai* arceeai*
azure-foundry - azure* azure-ai* azure-ai-foundry*
bedrock bedrock-runtime.us-east-1.amazonaws.com aws* aws-bedrock* amazon* amazon-bedrock*
copilot api.githubcopilot.com github github-copilot github-model github-models
copilot-acp - github-copilot-acp copilot-acp-agent
custom - ollama* local* vllm* llamacpp* llama.cpp* llama-cpp*
deepinfra api.deepinfra.com deep-infra deepinfra-ai
deepseek api.deepseek.com deepseek-chat*
fireworks api.fireworks.ai fireworks-ai fw
gemini generativelanguage.googleapis.com google google-gemini google-ai-studio
gmi api.gmi-serving.com gmi-cloud gmicloud
huggingface router.huggingface.co hf* hugging-face* huggingface-hub*
kilocode api.kilo.ai kilo* kilo-code* kilo-gateway*
kimi-coding api.moonshot.ai kimi moonshot kimi-for-coding*
kimi-coding-cn api.moonshot.cn kimi-cn moonshot-cn
lmstudio 127.0.0.1 lm-studio* lm_studio*
minimax api.minimax.io mini-max*
minimax-cn api.minimaxi.com minimax-china minimax_cn
minimax-oauth api.minimax.io minimax_oauth* minimax-oauth-io* minimax-portal* minimax-global*
nous inference-api.nousresearch.com nous-portal* nousresearch*
novita api.novita.ai novita-ai novitaai
nvidia integrate.api.nvidia.com nvidia-nim*
ollama-cloud ollama.com ollama_cloud*
openai-api api.openai.com
openai-codex chatgpt.com codex openai_codex*
opencode-go opencode.ai go* opencode_go* opencode-go-sub*
opencode-zen opencode.ai opencode* opencode_zen* zen*
openrouter - or*
qwen-oauth portal.qwen.ai qwen* qwen-portal* qwen-cli*
stepfun api.stepfun.ai step* stepfun-coding-plan*
tencent-tokenhub tokenhub.tencentmaas.com tencent tokenhub tencent-cloud tencentmaas
upstage api.upstage.ai solar
vertex - google-vertex* vertex-ai* gcp-vertex* vertexai*
xai api.x.ai grok x-ai x.ai
xai-oauth api.x.ai x-ai-oauth* grok-oauth* xai-grok-oauth*
xiaomi api.xiaomimimo.com mimo* xiaomi-mimo*
zai api.z.ai glm z-ai z.ai zhipu
"""


def built_in(name: str, for_side_task: bool = False) -> str:
    """The provider that a lower-case name stands for, or ""."""
    names = _names()
    return names.get(name, "" if for_side_task else names.get(f"{name}*", ""))


def own_host(provider: str) -> str:
    return next((host.strip("-") for name, host, *_ in _rows() if name == provider), "")


def named_endpoints(config: Config) -> dict[str, str]:
    """The address behind each name under `providers` and `custom_providers`."""
    return {name: _address(own) for name, own in reversed(_entries(config))}


def named_endpoint(config: Config, provider: str) -> str:
    """The address of the entry that a provider names. None can take a built-in provider's name."""
    if provider != "custom" and built_in(provider) == provider:
        return ""
    wanted = _slug(provider.removeprefix("custom:"))
    for name, own in _entries(config):
        is_named = wanted in (_slug(name), _slug(first_text(own, "name")))
        if wanted and is_named and as_flag(own.get("enabled"), True):
            return _address(own)
    return ""


def is_switched_off(config: Config, provider: str) -> bool:
    own = as_mapping(as_mapping(config.get("providers")).get(provider))
    return not as_flag(own.get("enabled"), True)


def first_text(own: dict[Any, Any], *keys: str) -> str:
    return next((text for key in keys if (text := as_text(own.get(key)).strip())), "")


def _entries(config: Config) -> list[tuple[str, dict[Any, Any]]]:
    listed = config.get("custom_providers")
    entries = [(str(k), as_mapping(v)) for k, v in as_mapping(config.get("providers")).items()]
    for own in map(as_mapping, listed if isinstance(listed, list) else ()):
        entries.append((first_text(own, "name"), own))
    return [(name, own) for name, own in entries if _address(own)]


def _address(own: dict[Any, Any]) -> str:
    return first_text(own, "api", "url", "base_url")


def _slug(name: str) -> str:
    return name.strip().lower().replace(" ", "-")


@cache
def _rows() -> list[list[str]]:
    return [line.split() for line in _PROVIDERS.strip().splitlines()]


@cache
def _names() -> dict[str, str]:
    return {each: name for name, _, *others in _rows() for each in (name, *others)}
