"""The demo's vault: the studio's clients, meetings, home server and a board."""

import struct
import zlib

from hermes.portal.demo.story import Demo, utc

_CLIENTS = {
    "Saltmarsh Yoga": "Class timetable and bookings, the first studio on [[Tidewater]].",
    "Harbour Bakery": "The ordering site. Inês prefers a call to mail.",
    "Koyo Ceramics": "A catalogue in English and Japanese (紅葉陶房).",
    "Fern & Finch": "A shop redesign, due at the end of next month.",
}
# Days ago, client, topic, decision, what is left to do, what is done.
_MEETINGS = (
    (
        2,
        "Saltmarsh Yoga",
        "waiting lists",
        "A freed place is held for two hours.",
        "Send a mock-up of the offer mail",
        "Count last month's full classes",
    ),
    (
        6,
        "Harbour Bakery",
        "shop page",
        "Orders close at 16:00 the day before.",
        "Ask for the allergen list",
        "Agree the photo day",
    ),
    (
        13,
        "Koyo Ceramics",
        "first call",
        "One gallery, sorted by glaze.",
        "",
        "Write the proposal",
    ),
    (
        27,
        "Saltmarsh Yoga",
        "trial month",
        "Two teachers try [[Tidewater]] first.",
        "",
        "Import the timetable",
    ),
)
_HOME = """---
tags: [index]
---
Start here. This week's work is on the [[Studio board]].

## Clients
[[Saltmarsh Yoga]] · [[Harbour Bakery]] · [[Koyo Ceramics]] · [[Fern & Finch]]

## The studio
- [[Tidewater]], the booking app, and its [[Launch checklist]]
- [[Invoicing]]
- The [[Home server]] and its [[Backups]]
"""
_TIDEWATER = """---
aliases: [Booking app]
tags: [product/tidewater]
status: trial
pilot: "[[Saltmarsh Yoga]]"
---
A booking app for small studios: a Python API, PostgreSQL and a thin front end.

## Milestones

| Milestone | For | State |
|---|---|---|
| Timetable and bookings | [[Saltmarsh Yoga]] | In use |
| Waiting lists | [[Saltmarsh Yoga]] | Being built |
| Workshops with a deposit | [[Koyo Ceramics\\|Kōyō]] | Planned |

## Rules we keep
1. Times are stored in **UTC** and shown in the studio's zone.[^clocks]
2. A place is never sold twice: the database refuses, whatever `reserve_place` does.
3. Nothing ships before the [[Launch checklist]] is ticked.

> [!question] Prices are still open
> See [[Pricing tiers]], and how the studio [[Invoicing|bills today]].

## The timetable
![[Timetable sketch.png|360]]

![[Launch checklist#Before a second studio]]

- [ ] Decide how long a cancelled booking is kept #decision

[^clocks]: A weekly class keeps its local hour when the clocks change.
"""
_CHECKLIST = """---
tags: [product/tidewater, checklist]
---
What [[Tidewater]] still needs.

## Before a second studio
- [x] Restore the database from [[Backups|a backup]], and time it
- [x] Limit sign-in attempts
- [/] Translate the booking mails
- [ ] Test refunds against the payment sandbox
- [ ] Write the privacy page
"""
_BOARD = """---

kanban-plugin: board

---

## Next

- [ ] Gallery layout for [[Koyo Ceramics]]
- [ ] Renew the studio's **domain**

## Doing (2)

- [ ] Waiting lists in [[Tidewater]]
\t- **Status:** in review
- [ ] Shop page for [[Harbour Bakery]]
\tWaiting for the photographs.

## Done

**Complete**
- [x] Timetable import for [[Saltmarsh Yoga]]
- [ ] Move the [[Backups]] to the new disk
\t- **Status:** done

***

## Archive

- [x] Choose a name for the app
"""
_SERVER = """---
tags: [homelab]
---
A small machine in the hall cupboard. It runs the agent and the staging copy of [[Tidewater]], and
mounts the NAS for the [[Backups]].
"""
_BACKUPS = """---
tags: [homelab/backups]
---
The [[Home server]] copies client sites and databases to the NAS each night.

```sh
[[ -d /mnt/nas/backups ]] || echo "the NAS is not mounted"
```

- [ ] Mount the NAS again after a power cut, without being asked
"""
_INVOICING = """Invoices go out on the first of the month and are due in 14 days. #admin

[[Saltmarsh Yoga]] pays a retainer; the others pay half at the start and half at launch.
"""
_NOTES = {
    "Home": (9, _HOME),
    "Studio board": (0.1, _BOARD),
    "Invoicing": (24, _INVOICING),
    "Projects/Tidewater": (0.8, _TIDEWATER),
    "Projects/Launch checklist": (4, _CHECKLIST),
    "Homelab/Home server": (31, _SERVER),
    "Homelab/Backups": (1.2, _BACKUPS),
}


def write_vault(demo: Demo) -> None:
    for path, (age, text) in _NOTES.items():
        demo.write(demo.vault / f"{path}.md", text, age)
    meetings = dict.fromkeys(_CLIENTS, "")
    for age, client, topic, decision, todo, done in _MEETINGS:
        name = f"{utc(demo.ago(age)):%Y-%m-%d} {client}, {topic}"
        text = f'---\ntags: [meeting]\nclient: "[[{client}]]"\n---\n## Decided\n{decision}\n\n'
        text += f"## To do\n- [x] {done}\n" + (todo and f"- [ ] {todo}\n")
        demo.write(demo.vault / f"Meetings/{name}.md", text, age)
        meetings[client] += f"- [[{name}]]\n"
    for client, about in _CLIENTS.items():
        text = f"---\ntags: [client]\n---\n{about}\n\nBilled as in [[Invoicing]].\n\n## Meetings\n"
        demo.write(demo.vault / f"Clients/{client}.md", text + meetings[client], 2)
    demo.write(demo.vault / "Projects/Timetable sketch.png", _timetable_png())


def _timetable_png() -> bytes:
    """A week's grid, with some of its slots filled. Each row of pixels opens with a 0."""
    rows = b""
    for slots in ((1, 2, 1, 1, 2, 1, 1), (2, 1, 1, 2, 1, 1, 2), (1, 1, 2, 1, 1, 2, 1)):
        row = b"\0" + b"".join(bytes(4) + bytes([colour]) * 48 for colour in slots)
        rows += bytes(len(row)) * 4 + row * 26
    chunks = (
        b"IHDR" + struct.pack(">IIBBxxx", 7 * 52, 3 * 30, 8, 3),
        b"PLTE" + bytes.fromhex("ffffff e3e4ea 6467e0"),
        b"IDAT" + zlib.compress(rows),
        b"IEND",
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        (len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4) for chunk in chunks
    )
