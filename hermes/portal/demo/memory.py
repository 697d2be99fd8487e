"""The demo's memories, and their older forms in two backups."""

from hermes.portal.demo.chats import LESSON
from hermes.portal.demo.story import Demo
from hermes.portal.domains.memory.reader.entries import DELIMITER

_MEMORY = [
    "The NAS is called attic. Its backup share is mounted at /mnt/nas/backups, over SMB.",
    "The morning briefing goes to Telegram at 07:00. Lead with the first meeting, then client "
    "mail that needs an answer today, then the weather in one line.",
    "Invoices are due in 14 days. The first reminder is friendly, the second names the late fee, "
    "and Maya sends the third herself. Never send one without her reading it.",
    "Current clients\n"
    "Harbour Bakery: the ordering site; Inês prefers a call to mail.\n"
    "Fern & Finch: a shop redesign, due at the end of next month.\n"
    "Kōyō Ceramics: a bilingual catalogue; the Japanese name is 紅葉陶房.",
    "Caddy on the home server renews all TLS certificates. When a renewal fails, check that the "
    "router still forwards port 80 before touching the configuration.",
    "Meeting notes belong in the Studio Notes vault, one note for each meeting, linked from the "
    "client's own note. Follow-ups go on the board, not in the note.",
    "Quotes are priced by the day and list what is left out as plainly as what is included. "
    "Add a fifth for any job that involves moving old content.",
    "Nightly backups use restic and start at 02:30. We keep 7 daily, 5 weekly and 12 monthly "
    "snapshots. A run that adds under 50 MB usually means that a source folder was not mounted.",
    "Client sites are deployed on Tuesday to Thursday mornings only. Take a database dump first, "
    "and load the checkout page afterwards, since the uptime monitor sees only the home page.",
    "Code changes to Tidewater are the coder profile's work. Hand them over through the task "
    "board with a link to the issue, and do not edit that repository from here.",
    "The accountant wants each quarter's receipts as one PDF for every month, named by year and "
    "month, within ten days of the quarter's end. Software subscriptions are listed separately.",
    "Photographs for client sites are exported as AVIF with a JPEG fallback, 1,600 pixels wide at "
    "most. Strip location data first, and write the alt text before uploading.",
    LESSON,
]
_USER = [
    "Maya runs a small web studio on her own, with two freelancers for busy months.",
    "She likes short answers with the conclusion first, in British English.",
    "Mornings are for focused work: no meetings before 11:00, and none on Fridays.",
    "Ask before spending money or writing to a client. Everything else can go ahead.",
    "She is learning Japanese, and enjoys one new word at the end of the briefing.",
]
_CODER = [
    "Tidewater is a booking app for small studios: a Python API, PostgreSQL and a thin front end.",
    "Store every booking time in UTC with the venue's zone beside it. Two bugs came from slots "
    "that crossed a change of the clocks.",
    "Run the tests and the type checker before each commit. The payment tests need the fake "
    "provider to be running.",
    "Migrations must work while the old code still runs: add a column in one release, and drop "
    "the old one in the next.",
    "Double bookings are prevented by an exclusion constraint, not by application code.",
]
_CODER_USER = ["Maya reviews every change, and prefers small pull requests that say why."]

# Each backup: its age in days, and the entries of each member.
BACKUPS = {
    41: {
        "memories/MEMORY.md": [
            "The NAS is called attic. Its backup share is mounted at /mnt/nas, over NFS.",
            _MEMORY[1],
            "Invoices are due in 30 days. The first reminder is friendly, the second names the "
            "late fee, and Maya sends the third herself.",
            "Current clients\nHarbour Bakery: the ordering site; Inês prefers a call to mail.",
            "The old shared host runs until its contract ends; leave its DNS records alone.",
        ],
        "memories/USER.md": _USER[:3],
    },
    12: {
        "memories/MEMORY.md": [
            *_MEMORY[:3],
            _MEMORY[3].rpartition("\n")[0],
            "The studio printer jams on card, so send proofs to the copy shop instead.",
            *_MEMORY[4:9],
        ],
        "memories/USER.md": _USER[:4],
        "profiles/coder/memories/MEMORY.md": _CODER[:3],
    },
}


def write_memory(demo: Demo) -> None:
    for profile, name, entries, age in (
        ("default", "MEMORY.md", _MEMORY, 0.39),
        ("default", "USER.md", _USER, 6),
        ("coder", "MEMORY.md", _CODER, 2.1),
        ("coder", "USER.md", _CODER_USER, 9),
        ("airlock-trial", "MEMORY.md", ["This profile is for trials, and holds no logins."], 1.5),
    ):
        path = demo.home(profile) / "memories" / name
        demo.write(path, DELIMITER.join(entries), age)
        demo.write(path.with_name(f"{name}.lock"), "", age)
