"""Memory files: whether Hermes loads one, shows all of it, has room in it and will edit it."""

from collections.abc import Callable, Iterator
from random import Random
from typing import Any

from oracle import Scene

# What these read when imported is not memory; its files and settings are read for each agent.
PRELOAD = ("openai", "openai.resources", "run_agent", "agent.agent_init")
SAVED_AS: dict[str, Callable[[str], bytes]] = {
    "UTF-8 with a BOM": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "cp1252": lambda text: text.encode("cp1252"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "UTF-16 with no BOM": lambda text: text.encode("utf-16-le"),
}
MEMORY, USER = "memories/MEMORY.md", "memories/USER.md"
PLAIN = "first thé\n§\nsecond\nline"
TEXTS = (
    *(PLAIN, f"\n{PLAIN}\n\n", f"{PLAIN}\n§\n", f"§\n{PLAIN}", f"{PLAIN}\n§\n\n§\nlast"),
    *("first\n\n§\n\nsecond", "first \n§\nsecond", "first\n§ \nsecond", "first § second"),
    *("first\n§\nsame\n§\nsame", "first\n§\n\u00a0second", "first\r§\rsecond"),
    *(f"first\n§\n{'x' * size}" for size in (2188, 2189, 2192, 2200, 2201)),
)
SETTINGS = (
    *("memory_char_limit: 20", "memory_char_limit: 0", "memory_char_limit: 3000.0"),
    *("memory_char_limit: '3000'", "memory_char_limit: 3,000", "memory_char_limit:"),
    *("user_char_limit: big", "user_char_limit: 1", "nudge_interval: often", "nudge_interval:"),
    *("nudge_interval: '5'", "memory_enabled: false", "memory_enabled: 'false'"),
    *("memory_enabled:", "user_profile_enabled: off", "", "memory_enabled: n"),
    *("memory_enabled: maybe", "memory_enabled: 'on'", "memory_enabled: 0"),
)


def scenes(dice: Random) -> Iterator[Scene]:
    for text in TEXTS:
        yield Scene(f"{text[-50:]!r} of {len(text)}", {MEMORY: text})
    for setting in SETTINGS:
        files = {MEMORY: PLAIN, USER: "Robin", "config.yaml": f"memory:\n  {setting}\n"}
        yield Scene(setting, files)
    for encoding, save in SAVED_AS.items():
        yield Scene(f"MEMORY.md as {encoding}", {MEMORY: save(PLAIN)})
        yield Scene(f"USER.md as {encoding}", {MEMORY: PLAIN, USER: save(PLAIN)})
        config = save("# Café\nmemory:\n  memory_char_limit: 20\n")
        yield Scene(f"config.yaml as {encoding}", {MEMORY: PLAIN, "config.yaml": config})
    for _ in range(10):
        text, setting, encoding = map(dice.choice, (TEXTS, SETTINGS, [*SAVED_AS]))
        mixed = {
            MEMORY: text,
            USER: SAVED_AS[encoding]("é"),
            "config.yaml": f"memory:\n  {setting}",
        }
        yield Scene(f"{text[:30]!r} with {setting} and USER.md as {encoding}", mixed)


def hermes_says(_ask: Any) -> dict[str, object]:
    from run_agent import AIAgent

    nowhere = {"base_url": "http://127.0.0.1:1/v1", "api_key": "none", "model": "m"}
    agent = AIAgent(**nowhere, provider="custom", enabled_toolsets=["memory"], quiet_mode=True)
    store = agent._memory_store
    shown = agent._memory_enabled and store and store.format_for_system_prompt("memory")
    user = agent._user_profile_enabled and store and store.format_for_system_prompt("user")
    if not shown:
        return {"loaded": False, "USER.md is loaded": bool(user)}
    path = store._path_for("memory")
    saved, entries = path.read_bytes(), len(store.memory_entries)
    is_full = not store.add("memory", "+")["success"]
    path.write_bytes(saved)
    return {
        "loaded": True,
        "USER.md is loaded": bool(user),
        "entries": entries,
        "all shown": "[BLOCKED:" not in shown,
        "full": is_full,
        "editable": store.remove("memory", "first")["success"],
    }


def portal_says(get: Callable[[str], Any], _ask: Any) -> dict[str, object]:
    files, entries = (
        collection["records"] for collection in get("/memory.json")["collections"][:2]
    )
    values, own = (
        files[0]["values"],
        [entry for entry in entries if entry["values"]["file"] == "MEMORY.md"],
    )
    return {
        "loaded": values["loaded"],
        "USER.md is loaded": any(file["values"]["loaded"] for file in files[1:]),
        "entries": values["entries"],
        "all shown": not any(entry["status"] for entry in own),
        "full": values["free"] == 0,
        "editable": values.get("editable", True),
    }
