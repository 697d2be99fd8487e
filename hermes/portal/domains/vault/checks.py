"""What is wrong with the vault: findings for the operator, and observations for doctor."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

from hermes.portal.domains.shared.findings import unreadable_finding
from hermes.portal.model import Finding, Observation
from hermes.portal.readers.vault.files import Location
from hermes.portal.readers.vault.notes import Vault
from hermes.portal.sources.errors import Unreadable
from hermes.portal.text.numbers import plural

HOW_TO_POINT = "Point at one with --vault PATH, $HERMES_VAULT or $OBSIDIAN_VAULT_PATH."
_MOST_OBSERVED = 20


def findings(vault: Vault, location: Location) -> Iterator[Finding]:
    if vault.problem and not vault.problem.missing:
        yield unreadable_finding(vault.problem, "default", "/vault")
    elif vault.problem and location.named_by:
        detail = f"{location.named_by} names {vault.root}, which does not exist."
        title = "The vault was not found"
        yield Finding(
            "vault_missing",
            "info",
            "default",
            title,
            "/vault",
            detail,
            fix=HOW_TO_POINT,
            subject="vault",
        )
    # One finding, as a wrong owner can make thousands of notes unreadable at once.
    if faults := [each for each in vault.omissions() if each.is_fault]:
        first = Unreadable(vault.root / faults[0].path, faults[0].cause)
        finding = unreadable_finding(first, "default", "/vault?collection=unread")
        title = f"{len(faults):,} files and folders in the vault cannot be read"
        yield replace(finding, title=title if len(faults) > 1 else finding.title, subject="vault")


def observations(vault: Vault, location: Location) -> Iterator[Observation]:
    def seen(severity: Literal["drift", "warn", "info"], subject: str, detail: str) -> Observation:
        return Observation(severity, str(vault.root), subject, detail)

    if problem := vault.problem:
        absent: Literal["warn", "info"] = "warn" if location.named_by else "info"
        yield seen(absent if problem.missing else "drift", "vault.notes", problem.cause)
        return
    notes = [each for each in vault.notes.values() if not each.problem]
    links = sum(each.link_count for each in notes)
    listed = plural(len(vault.notes) + vault.unsampled, "note")
    how = "read as a sample" if vault.unsampled else "read"
    read = f"{len(notes):,} of {listed} {how}, with {plural(links, 'link')}"
    yield seen("warn" if vault.notes and not notes else "info", "vault.notes", read)
    if not links and (bracketed := sum(each.has_brackets for each in notes)):
        yield seen(
            "drift", "vault.hubs", f"[[ is in {plural(bracketed, 'note')}, but no link was read"
        )
    if bad := [
        each.path for each in notes if each.bad_properties and each.path not in vault.excluded
    ]:
        detail = f"the properties of {plural(len(bad), 'note')} do not parse, such as {bad[0]}"
        yield seen("warn", "vault.tags", detail)
    omissions = vault.omissions()
    for each in omissions[:_MOST_OBSERVED]:
        yield seen("warn", each.path, each.cause)
    if rest := omissions[_MOST_OBSERVED:]:
        yield seen("warn", "vault.unread", f"{len(rest):,} more were not read")
