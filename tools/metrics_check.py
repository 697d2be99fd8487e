"""Have promtool check the demo's /metrics and the manual's alert rules."""

import re
import subprocess
import sys
import tempfile

from harness import PROJECT, run_portal


def main() -> int:
    metrics = run_portal("get", "/metrics", "--demo").stdout
    manual = (PROJECT / "hermes/docs/alerts.md").read_text("utf-8")
    (rules,) = re.findall(r"```yaml\n(groups:.*?)```", manual, re.S)
    absent = [each for each in re.findall(r"hermes_\w+", rules) if f"\n{each}{{" not in metrics]
    if absent:
        print(f"error: the rules name series that /metrics lacks: {', '.join(absent)}")
    codes = [subprocess.run(["promtool", "check", "metrics"], input=metrics, text=True).returncode]
    with tempfile.NamedTemporaryFile("w", suffix=".yml") as file:
        print(rules, file=file, flush=True)
        codes.append(subprocess.run(["promtool", "check", "rules", file.name]).returncode)
    return int(bool(absent) or any(codes))


if __name__ == "__main__":
    sys.exit(main())
