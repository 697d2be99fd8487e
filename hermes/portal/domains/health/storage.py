"""What Hermes grows, beside the room that is left for it."""

from hermes.portal.domains.health.snapshot import Snapshot
from hermes.portal.model import Collection, Field, Record, Status
from hermes.portal.paging import paged, unknown_last
from hermes.portal.readers.health.storage import OTHERS_EVERY_SECONDS, Stored, Volume
from hermes.portal.sources.files import source
from hermes.portal.text.numbers import byte_size
from hermes.portal.text.urls import url

LOW_DISK_BYTES = 200_000_000


def stored_record(stored: Stored) -> Record:
    size = stored.size
    return Record(
        stored.id,
        stored.what,
        stored.id,
        badges=["at least"] if size.note and size.bytes is not None else [],
        href=url("health", stored.id),
        fields=[
            Field("profile", "Profile", stored.profile),
            Field(
                "bytes", "Size", size.bytes, "bytes", hint="Lengths of files; no link is followed."
            ),
            Field("files", "Files", size.files, "count"),
            Field("modified_at", "Changed", size.modified, "time"),
            Field("path", "Path", str(stored.path), column=False, copy=True),
        ],
    )


def storage_collection(snapshot: Snapshot) -> Collection:
    stored = unknown_last(snapshot.stored, lambda each: each.size.bytes, descending=True)
    return Collection.of(
        paged(stored, stored_record),
        "stores and folders that make up the home, largest first",
        heading="What",
        description=f"Folders are measured again after 1 to {OTHERS_EVERY_SECONDS / 60:g} minutes.",
        empty="Hermes has stored nothing here yet.",
        notes=[each.size.note for each in stored],
        sources=[source(each.name, each.profile.path) for each in snapshot.liveness],
    )


def disks_collection(snapshot: Snapshot) -> Collection:
    stored = snapshot.stored

    def record(volume: Volume) -> Record:
        own = [each for each in stored if each.profile in volume.profiles]
        partly = any(each.size.note for each in own)
        sizes = [each.size.bytes for each in own if each.size.bytes is not None]
        low = volume.free < LOW_DISK_BYTES
        return Record(
            volume.profiles[0],
            ", ".join(volume.profiles),
            status=Status("nearly full", "bad") if low else Status("has room", "ok"),
            fields=[
                Field(
                    "hermes_bytes",
                    "Hermes holds",
                    sum(sizes) if sizes or not own else None,
                    "bytes",
                    url("health", collection="storage"),
                    hint="The sum of these profiles' rows under Storage.",
                    shown=f"at least {byte_size(sum(sizes))}" if partly and sizes else "",
                ),
                Field("at_least", "Partly measured", partly, column=False, added=True),
                Field("free_bytes", "Free", volume.free, "bytes"),
                Field("total_bytes", "Size", volume.total, "bytes"),
                Field("used", "Disk used", 1 - volume.free / volume.total, "share", gauge=True),
                Field("path", "Measured at", str(volume.path), column=False),
            ],
        )

    return Collection.of(
        paged(snapshot.volumes, record),
        "disks that hold a profile, and report their size",
        heading="Disk of",
        empty="No disk reports its size.",
        sources=[source(each.name, each.profile.path) for each in snapshot.liveness],
    )
