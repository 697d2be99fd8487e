"""Every conversation, and all that was said in it.

What a list of conversations does not need is imported on first use, for a quick start.
"""

from collections.abc import Iterable, Iterator, Sequence

from hermes.portal.domains.parts import Detail, Part
from hermes.portal.domains.sessions.views.lists import (
    KINDS,
    Selection,
    conversations,
    only_in_files,
    overview,
    rows_lead,
)
from hermes.portal.domains.shared.findings import unreadable_finding
from hermes.portal.domains.shared.sessions import (
    PERIOD_OPTIONS,
    SessionRow,
    StoreDomain,
    Stores,
    job_names,
    listed_rows,
    readable,
)
from hermes.portal.model import Collection, Field, Finding
from hermes.portal.query import DAYS, DEFAULT_LIMIT, FROM, PROFILE, TO, Filter, Query
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.sqlite import DeclaredStore
from hermes.portal.store.message_scan import scan_of
from hermes.portal.store.messages import MESSAGES
from hermes.portal.store.secrets import SecretScan
from hermes.portal.store.session_index import SessionTable
from hermes.portal.store.session_rows import ADMISSIONS, SESSIONS, USAGE, Session
from hermes.portal.store.session_table import last_table, session_table, tables_for_list


class Sessions(StoreDomain):
    key = "sessions"
    title = "Sessions"
    search_filters = ("profile", "role", "from", "to")
    summary = "Every conversation, subagent and cron run, with its transcript."
    headline = "sessions"
    filters = (
        PROFILE,
        DAYS,
        Filter("kind", "Kind", "Chats, archived chats, subagents or cron runs", choices=[*KINDS]),
        Filter("source", "Source", "Sessions from one source, such as `cli` or `telegram`"),
        Filter("model", "Model", "Sessions whose row names this model"),
        Filter("provider", "Provider", "Sessions whose row names this provider"),
        Filter("job", "Job", "The runs of one cron job, by its id, with their subagents"),
        FROM,
        TO,
        Filter("message", "Message", "Open at this message", "number", "none", where="record"),
        Filter("at", "Time", "That message's time in seconds", control="none", where="record"),
        Filter(
            "role", "Role", "Its role; both find it after /retry", control="none", where="record"
        ),
        Filter("mark", "Marked", "Mark these words", control="none", where="record"),
        Filter("raw", "Raw", "Show it as stored", control="none", where="record", choices=["1"]),
        Filter("full", "In full", "Clip no text", control="none", where="record", choices=["1"]),
    )

    def summarise(self, snapshot: Stores, query: Query) -> Collection:
        found = overview(self._select(snapshot, query), self.notes(snapshot, query))
        return found.but(incomplete=self.left_out(snapshot, query))

    def figure_of(self, tables: Sequence[SessionTable], query: Query) -> Field:
        selection = Selection(self.context, tables, query)
        return Field(
            self.headline, "Sessions", sum(len(selection.ids(table)) for table in tables), "count"
        )

    def listings(self, snapshot: Stores, query: Query) -> Sequence[Part]:
        def chats() -> Collection:
            selection = self._select(snapshot, query)
            filed = (only_in_files(self.context, table) for table in selection.tables)
            return conversations(selection, [*self.notes(snapshot, query), *filed])

        def rows() -> Collection:
            selection = self._select(snapshot, query)
            return Collection.of(
                listed_rows(self.context, selection.rows(), selection.labelled),
                "sessions, the latest to start first",
                notes=self.notes(snapshot, query),
                heading="Session",
                empty="No sessions yet.",
            )

        def messages() -> Collection:
            from hermes.portal.domains.sessions.views.search import recent_messages

            return recent_messages(self._select(snapshot, query))

        def exposed() -> Collection:
            from hermes.portal.domains.sessions import secrets

            profiles = self.chosen(query)
            tables = [table for table in readable(snapshot) if table.profile in profiles]
            found = secrets.secrets_collection(Selection(self.context, tables, query), profiles)
            if not found.rows.total:
                self.tables(snapshot, query)  # with no store to scan, none found is not zero
            return found.but(notes=[*found.notes, *self.notes(snapshot, query)])

        parts = [
            Part("conversations", "Conversations", chats, main_preview=20),
            Part("sessions", "All sessions", rows),
            Part("messages", "Recent messages", messages),
            Part("secrets", "Secrets to rotate", exposed),
        ]
        if rows_lead(query) and query.collection == "conversations" and not query.suffix:
            parts[0] = Part("sessions", "All sessions", rows, also="conversations")
            del parts[1]
        elif rows_lead(query):
            parts.insert(0, parts.pop(1))
        return parts

    def read_part(self, query: Query, record_id: str) -> Stores | None:
        context = self.context
        if not record_id:
            is_export = query.suffix in (".csv", ".md")
            if is_export or query.sort or query.offset or query.filters.keys() - {"profile"}:
                return None
            return tables_for_list(context, self.shown_profile(query), query.limit or DEFAULT_LIMIT)
        tables = [last_table(context, profile) for profile in self.candidates(query)]
        if own := next((table.profile for table in tables if record_id in table.sessions), None):
            return {own.name: session_table(context, own, about=record_id)}
        # Every address is first tried whole as an id; that alone is not worth a look at each store.
        is_known = any(record_id.removesuffix(".json") in table.sessions for table in tables)
        return {} if is_known else None

    def page(self, snapshot: Stores, record_id: str, query: Query) -> Detail | None:
        from hermes.portal.domains.sessions.views.page import session_page

        stores = [
            snapshot[profile.name] for profile in self.candidates(query) if profile.name in snapshot
        ]
        for table in stores:
            if not isinstance(table, Unreadable) and (session := _opened(table, record_id)):
                return session_page(self.context, SessionRow(table, session), query)
        for error in stores:
            if isinstance(error, Unreadable) and not error.missing:
                raise error.again()  # it may lie in there
        return None

    def find(self, snapshot: Stores, text: str, query: Query) -> Collection:
        from hermes.portal.domains.sessions.views.search import search

        covered = query.where(profile=query.get("profile") or "*")
        tables, notes = self.tables(snapshot, covered), self.notes(snapshot, covered)
        return search(self.context, tables, text, query, notes)

    def options(self, snapshot: Stores, key: str, query: Query) -> Sequence[tuple[str, str]]:
        if key in ("days", "kind"):
            return PERIOD_OPTIONS if key == "days" else list(KINDS.items())
        tables = self.tables(snapshot, query)
        if key == "job":
            names = {
                job: name
                for table in tables
                for job, name in job_names(self.context, table).items()
            }
            return [(job, names.get(job, job)) for table in tables for job in table.lineage.runs]
        counts = Selection(self.context, tables, query).counts(without=key)

        def label(name: str) -> str:
            """With the size of the list that it opens."""
            shown = query.collection or "conversations"
            if shown == "conversations" and rows_lead(query.where(**{key: name})):
                shown = "sessions"
            if shown == "sessions":
                return f"{name} ({counts[key, name]:,})"
            is_chats = shown == "conversations" and query.get("kind") != "archived"
            return f"{name} ({counts[f'chat {key}', name]:,})" if is_chats else name

        every = Selection(self.context, tables, Query()).counts().most_common()
        return [(name, label(name)) for (own, name), _ in every if own == key]

    def inspect(self, snapshot: Stores) -> Iterator[Finding]:
        from hermes.portal.domains.sessions import secrets

        for name, store in snapshot.items():
            scanned = not isinstance(store, Unreadable) and scan_of(self.context, store, SecretScan)
            error = scanned.problem if scanned else store
            if isinstance(error, Unreadable) and not error.missing:
                yield unreadable_finding(error, name, self.context.href(self.key, None, name))
        yield from secrets.secret_findings(self.context, readable(snapshot))

    def begin_scans(self, snapshot: Stores) -> None:
        from hermes.portal.domains.sessions import secrets

        secrets.begin_scans(self.context, readable(snapshot))

    def progress(self, snapshot: Stores) -> str:
        from hermes.portal.domains.sessions import secrets

        return secrets.scan_progress(self.context, readable(snapshot))

    def stores(self) -> Iterable[DeclaredStore]:
        return [
            DeclaredStore("state.db", profile.store_path, (SESSIONS, MESSAGES, USAGE, ADMISSIONS))
            for profile in self.context.profiles()
        ]

    def _select(self, snapshot: Stores, query: Query) -> Selection:
        return Selection(self.context, self.tables(snapshot, query), query)


def _opened(table: SessionTable, name: str) -> Session | None:
    """That session, or the rest of its chain when it has been pruned."""
    if name in table.sessions:
        return table.sessions[name]
    orphans = (table.sessions[child] for child in table.lineage.children.get(name, ()))
    rest = [child for child in orphans if not child.marker and child.source != "subagent"]
    return table.chain(rest[-1].id)[-1] if rest else None


def build_domain(context: Context) -> Sessions:
    return Sessions(context)
