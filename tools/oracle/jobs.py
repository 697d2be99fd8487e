"""Jobs: whether each is due, waits or never runs; when; and which answers are silent or empty.

Zones with summer time are left out: around a clock change croniter 6 is itself an hour off.
"""

import json
import re
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta, timezone
from itertools import product

from oracle import UNKNOWN, Scene

PRELOAD = ("croniter", "yaml")
ABSENT = object()
ZONES = ("UTC", "Asia/Tokyo", "Asia/Kolkata", "America/Phoenix")
EXPRESSIONS = (
    *("0 9-9 * * *", "0 9 * * 1-1", "0 23/2 * * *", "59/5 * * * *", "0 9 * * 0-7", "0 9 * * 1-7"),
    *("0 22-2 * * *", "0 22-5/3 * * *", "0 9 * * fri-mon", "0 9 * nov-feb *", "0 9 * * 6/2"),
    *("0 9 1-31 * 1", "0 9 1-31 * */2", "0 9 */2 * 0-6", "0 9 13 * 5", "0 9 *,5 * 1", "0 9 ? * 1"),
    *("0 9 L * *", "0 9 15,L * 1", "0 9 28-L * *", "0 9 * * 2#3", "0 9 * * L5", "0 9 * * 1,2#3"),
    *("0 0 30 2 *", "0 0 30 2 1", "0 0 29 2 *", "61 * * * *", "*/0 * * * *", "0 9 0 * *", "9 * *"),
    *("@daily", "@Weekly", "@reboot", "0 9 * * * 30", "0 9 * * 7", "0 9 * * 7 0", "every morning"),
)
ANSWERS = (
    *("Three orders.", "[SILENT]", "[silent] Nothing new.", "All quiet.\n\n[SILENT]", "NO_REPLY"),
    *("no  reply", "SILENT\nNothing new.", "Silent retry succeeded.", "I wrote [SILENT] once."),
    *("One.\n[SILENT]\nTwo.", "**[SILENT]**", "NO_REPLY.", "", " \n", "(No response generated)"),
    *("Summary\n\n## Response\n\n[SILENT] is what it said", "[SILENT]\n\n## Response\n\nNone."),
    *("静默", "[沉默] 没有新消息", "Done.\n_silent_", "`[SILENT]`", "(NO REPLY)"),
)
ENCODINGS = ("utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-be", "utf-32")


def stamp(hours, east=0):
    return (datetime.now(timezone(timedelta(hours=east))) + timedelta(hours=hours)).isoformat()


def job(**given):
    usual = {"id": "a1", "name": "Café", "prompt": "p", "schedule": interval(600)}
    return {key: value for key, value in (usual | given).items() if value is not ABSENT}


def interval(minutes):
    return {"kind": "interval", "minutes": minutes}


def scene(name, jobs, ask="runs", **files):
    return Scene(name, {"cron/jobs.json": json.dumps({"jobs": jobs}), **files}, {"about": ask})


def scenes(dice):
    yield from _mixes(dice)
    yield from _expressions(dice)
    yield from _files()
    for answer, kind in product(ANSWERS, ("agent", "script")):
        if kind == "agent" or answer.strip():
            yield _answer(answer, kind)
    yield from _refusals()


def _mixes(dice):
    """A home for each mix of state, enabled and repeat, with a job for each schedule and time."""
    schedules = {
        "daily": {"kind": "cron", "expr": "0 7 * * *"},
        "invalid": {"kind": "cron", "expr": "0 25 * * *"},
        "no-expr": {"kind": "cron"},
        "interval": interval(600),
        "quoted": interval("600"),
        "coming": {"kind": "once", "run_at": stamp(30)},
        "passed": {"kind": "once", "run_at": stamp(-30)},
        "text": "0 7 * * *",
        "other-case": {"kind": "Cron", "expr": "0 7 * * *"},
        "none": None,
    }
    states = (ABSENT, "scheduled", "paused", "completed", "error")
    repeats = ((None, 4), (3, 1), (1, 1), ("3", 0))
    for state, enabled, repeat in product(states, (ABSENT, True, False, None, "false"), repeats):
        given = {"state": state, "enabled": enabled}
        given["repeat"] = dict(zip(("times", "completed"), repeat, strict=True))
        jobs = []
        for (name, schedule), when in product(schedules.items(), ("late", "later", "none", "bad")):
            coming = stamp(-20 if when == "late" else 30, dice.choice((0, 9, -3)))
            if name == "daily":  # 0.22 skips a next run that its expression does not give
                day = datetime.now(UTC) + timedelta(-1 if when == "late" else 2)
                coming = f"{day:%F}T07:00:00+00:00"
            coming = dice.choice((coming, coming[:19])) if when == "later" else coming
            coming = {"none": None, "bad": "soon"}.get(when, coming)
            last = dice.choice((None, stamp(-1))) if name != "coming" else None
            own = {"schedule": schedule, "next_run_at": coming, "last_run_at": last}
            jobs.append(job(id=f"{name}-{when}", **own, **given))
        shown = {key: value for key, value in given.items() if value is not ABSENT}
        yield scene(f"jobs with {shown}", jobs)


def _expressions(dice):
    def field(low, high):
        first, last, step = dice.randint(low, high), dice.randint(low, high), dice.randint(2, 9)
        forms = ("*", "*", f"*/{step}", f"{first}", f"{first},{last}", f"{first}-{last}")
        return dice.choice((*forms, f"{first}-{last}/{step}", f"{first}/{step}"))

    ranges = ((0, 59), (0, 23), (1, 31), (1, 12), (0, 7))
    made = (" ".join(field(*limits) for limits in ranges) for _ in range(50))
    for expression in (*EXPRESSIONS, *made):
        # A job that last ran years ago has missed the first slot after that, and is told so.
        zone, jobs = dice.choice(ZONES), []
        for number in range(5):
            last = datetime(2010, 1, 1, second=59) + timedelta(minutes=dice.randrange(10**6))
            stamps = {"last_run_at": last.isoformat(), "next_run_at": stamp(30)[:19]}
            jobs.append(
                job(
                    id=f"j{number}",
                    name=f"Job {number}",
                    schedule={"kind": "cron", "expr": expression},
                    **stamps,
                )
            )
        config = {"config.yaml": f"timezone: {zone}\n"}
        yield scene(f"{expression!r} in {zone}", jobs, "slots", **config)


def _files():
    late = job(next_run_at=stamp(-20))
    text = json.dumps({"jobs": [late]}, indent=1, ensure_ascii=False)
    forms = {
        "as Hermes writes it": text,
        "with CRLF": text.replace("\n", "\r\n"),
        "as a bare list": json.dumps([late], ensure_ascii=False),
        "with a raw tab": text.replace("Café", "Ca\tfé"),
        "in ASCII": text.replace("é", "e"),
    }
    for (form, content), encoding in product(forms.items(), ENCODINGS):
        files = {"cron/jobs.json": content.encode(encoding)}
        yield Scene(f"jobs.json {form} in {encoding}", files, {"about": "file"})
    for form, content in {
        "cut short": text[:-5],
        "empty": "",
        "with a trailing comma": text.replace("}\n ]", "},\n ]"),
        "with a null entry": json.dumps({"jobs": [late, None]}),
        "with a text entry": json.dumps({"jobs": ["note", late]}),
        "with a number for skills": json.dumps({"jobs": [late, job(id="b2", skills=5)]}),
    }.items():
        yield Scene(f"jobs.json {form}", {"cron/jobs.json": content}, {"about": "file"})


def _answer(answer, kind):
    middle = (
        "\n## Prompt\n\np\n\n## Response\n"
        if kind == "agent"
        else "**Mode:** no_agent (script)\n\n---\n"
    )
    written = answer or "(No response generated)"
    report = f"# Cron Job: Café\n\n**Job ID:** a1\n{middle}\n{written}\n"
    files = {"cron/output/a1/2026-01-02_07-00-09.md": report}
    return Scene(
        f"{kind} answer {answer!r}", files, {"about": "answer", "answer": answer, "kind": kind}
    )


def _refusals():
    scripts = (
        "ok.py",
        "sub/ok.py",
        "{home}/scripts/ok.py",
        "gone.py",
        "sub",
        "../ok.py",
        "{home}/ok.py",
        None,
    )
    files = dict.fromkeys(("scripts/ok.py", "scripts/sub/ok.py", "ok.py"), "print('fine')\n")
    for script in scripts:
        jobs = [job(script=script, no_agent=True, next_run_at=stamp(30))]
        yield scene(f"the script {script}", jobs, "refusal", **files)
    for no_agent in (False, True):
        jobs = [job(script="ok.py" if no_agent else None, no_agent=no_agent, next_run_at=stamp(30))]
        broken = scene(f"an invalid config, with no_agent {no_agent}", jobs, "refusal", **files)
        yield replace(broken, files=broken.files | {"config.yaml": "model: ["}, only_on="0.22")
    local = "  provider: custom\n  base_url: http://127.0.0.1:1/v1\n"
    for model, snapshots in product(
        (None, "m9"), (("m1", None), ("M2", "custom"), (None, "openrouter"), (None, None))
    ):
        given = dict(zip(("model_snapshot", "provider_snapshot"), snapshots, strict=True))
        jobs = [job(model=model, next_run_at=stamp(30), **given)]
        config = {"config.yaml": f"model:\n  default: m2\n{local}"}
        yield scene(f"the model {model} with {given}", jobs, "refusal", **config)


def hermes_says(ask):
    from cron import jobs

    if ask["about"] == "runs":
        return _hermes_runs(jobs)
    if ask["about"] == "slots":
        return {stored["id"]: _hermes_slot(jobs, stored) for stored in jobs.load_jobs()}
    if ask["about"] == "file":
        try:
            return {"a1 runs": any(stored["id"] == "a1" for stored in jobs.get_due_jobs())}
        except Exception:
            return {"a1 runs": False}
    if ask["about"] == "answer":
        return {"outcome": _hermes_outcome(jobs, ask["answer"], ask["kind"])}
    return {"refused": not _hermes_run(jobs, jobs.load_jobs()[0], "Done.")}


def _utc(text):
    return datetime.fromisoformat(text).astimezone(UTC).replace(microsecond=0).isoformat()


def _started(jobs):
    """A tick works out a due job's next run before it starts the job, and stops if that fails."""
    found = set()
    for entry in jobs.get_due_jobs():
        with suppress(ValueError, TypeError):
            jobs.compute_next_run(entry["schedule"], jobs._hermes_now().isoformat())
            found.add(entry["id"])
    return found


def _hermes_runs(jobs):
    """Tick now, and then just after each time that a job has."""
    stored, said = jobs.load_jobs(), {}
    due = _started(jobs)
    now, coming = jobs._hermes_now(), set()
    # 0.22 deletes a one-off that is late, so no time is skipped.
    times = (entry.get("next_run_at") for entry in jobs.load_jobs())
    times = {jobs._ensure_aware(datetime.fromisoformat(at)) for at in times if at}
    for later in sorted({*(at for at in times if at > now), now + timedelta(days=3)}):
        jobs._hermes_now = lambda later=later: later + timedelta(seconds=1)
        coming |= _started(jobs)
    for entry in stored:
        name = entry["id"]
        said[name] = "due" if name in due else "waits" if name in coming else "never"
        if said[name] == "waits" and name.endswith("-later"):
            said[name] += f" until {_utc(entry['next_run_at'])}"
    return said


def _hermes_slot(jobs, stored):
    try:
        slot = datetime.fromisoformat(
            jobs.compute_next_run(stored["schedule"], stored["last_run_at"])
        )
        return _utc(slot.replace(second=0).isoformat())  # Hermes ticks once a minute
    except ValueError:
        return "never"


def _hermes_run(jobs, stored, answer, sent=None):
    """Run a job with Hermes's scheduler, and an agent that gives this answer."""
    import sys
    from types import SimpleNamespace
    from unittest.mock import MagicMock

    from cron import scheduler

    agent = MagicMock()
    agent.return_value.run_conversation.return_value = {"final_response": answer}
    sys.modules["run_agent"] = SimpleNamespace(AIAgent=agent)
    sys.modules["tools.mcp_tool"] = MagicMock()
    scheduler._deliver_result = lambda *given, **_: None if sent is None else sent.append(given)
    scheduler.run_one_job(stored)
    return jobs.get_job(stored["id"])["last_status"] == "ok"


def _hermes_outcome(jobs, answer, kind):
    home, sent = jobs.HERMES_DIR, []
    (home / "config.yaml").write_text(
        "model: {default: m, provider: custom, base_url: 'http://127.0.0.1:1/v1'}\n"
    )
    (home / "scripts").mkdir()
    (home / "scripts" / "say.py").write_text(f"print({answer!r})\n")
    stored = job(script="say.py", no_agent=True) if kind == "script" else job()
    jobs.save_jobs([stored])
    if not _hermes_run(jobs, stored, answer, sent):
        return "failed"
    return "ok" if sent else "silent"


def portal_says(get, ask):
    def records(page, key):
        return get(f"/{page}.json?collection={key}&limit=500")["collections"][0]["records"]

    if ask["about"] == "answer":
        return {"outcome": records("cron", "runs")[0]["values"]["outcome"]}
    listed = {record["id"]: record for record in records("cron", "jobs")}
    if ask["about"] == "runs":
        return {name: _portal_runs(record) for name, record in listed.items()}
    if ask["about"] == "file":
        return {"a1 runs": "a1" in listed and _portal_runs(listed["a1"]) == "due"}
    found = [
        finding
        for finding in records("attention", "attention")
        if finding["href"].startswith("/cron/")
    ]
    if ask["about"] == "refusal":
        return {"refused": bool(found)}
    missed = {
        entry["href"]: entry["values"]
        for entry in found
        if entry["values"]["kind"] == "cron_missed"
    }
    # Days such as "the last" or "the second Monday" are not predicted.
    otherwise = UNKNOWN if re.search("[L#]", listed["j0"]["values"]["schedule"]) else "no time"
    return {
        name: "never"
        if _portal_runs(record) == "never"
        else missed.get(record["href"], {}).get("since", otherwise)
        for name, record in listed.items()
    }


def _portal_runs(record):
    values = record["values"]
    if record["status"] in ("paused", "completed") or "never_runs" in values["problems"]:
        return "never"
    if "overdue" in values["problems"]:
        return "due"
    return f"waits until {values['next_run_at']}" if record["id"].endswith("-later") else "waits"
