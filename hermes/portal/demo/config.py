"""Each demo profile's config.yaml and profile.yaml."""

from hermes.portal.demo.story import ZONE_NAME, Demo

CONFIGS = {
    "default": f"""\
_config_version: 33
model:
  default: claude-sonnet-4.5
  provider: anthropic
auxiliary:
  compression:
    provider: gemini
    model: gemini-2.5-flash
  title_generation:
    provider: gemini
    model: gemini-2.5-flash
timezone: {ZONE_NAME}
approvals:
  mode: smart
compression:
  threshold: 0.6
mcp_servers:
  studio-files:
    command: npx
    args: [studio-files-mcp, /srv/studio]
  home-assistant:
    url: http://homeassistant.local:8123/mcp
    headers:
      Authorization: Bearer ${{HOME_ASSISTANT_TOKEN}}
plugins:
  enabled: [calendar-sync, feedback]
platform_toolsets:
  cli: [hermes-cli, calendar-sync]
  telegram: [hermes-telegram]
known_plugin_toolsets:
  cli: [calendar-sync]
  telegram: [calendar-sync]
""",
    "coder": f"""\
_config_version: 33
model:
  default: claude-opus-4.5
  provider: anthropic
fallback_providers:
  - provider: openai-api
    model: gpt-5
timezone: {ZONE_NAME}
agent:
  max_turns: 150
terminal:
  backend: docker
mcp_servers:
  github:
    command: github-mcp-server
    args: [stdio]
""",
    "airlock-trial": f"""\
_config_version: 33
model:
  default: qwen3-32b
  provider: custom
  base_url: http://127.0.0.1:11434/v1
auxiliary:
  title_generation:
    provider: main
  web_extract:
    provider: custom
    model: clipper-small
    base_url: https://api.webclipper.example/v1
timezone: {ZONE_NAME}
approvals:
  mode: off
plugins:
  enabled: [web-clipper]
""",
}
_DESCRIPTIONS = {
    "default": "Minds the studio's calendar, invoices and home server",
    "coder": "Builds and looks after Tidewater, the studio's booking app",
    "airlock-trial": "Tries the web-clipper plugin away from real data",
}


def write(demo: Demo) -> None:
    for name, config in CONFIGS.items():
        demo.write(demo.home(name) / "config.yaml", config, demo.ago(2))
        demo.write(demo.home(name) / "profile.yaml", f"description: {_DESCRIPTIONS[name]}\n")
