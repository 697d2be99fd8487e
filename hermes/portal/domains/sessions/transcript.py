"""A conversation's transcript, paged: results paired with calls, and subagents with callers."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from hermes.portal.domains.sessions import turns
from hermes.portal.domains.shared.session_records import SessionRow, titles
from hermes.portal.model import Collection, Link, Record
from hermes.portal.paging import Paged
from hermes.portal.query import DEFAULT_LIMIT, Query
from hermes.portal.readers.state_db.authorship import SUMMARIES
from hermes.portal.readers.state_db.copies import Copied, copies_in
from hermes.portal.readers.state_db.delegations import DELEGATE, Caller, callers_of
from hermes.portal.readers.state_db.messages import (
    Message,
    batch_size,
    message_at,
    message_ids,
    parse_message,
    read_rows,
)
from hermes.portal.readers.state_db.outcomes import judge
from hermes.portal.readers.state_db.session_index import SessionTable
from hermes.portal.sources.context import Context
from hermes.portal.sources.schema import Database
from hermes.portal.text.mask import MARGIN
from hermes.portal.text.search_words import search_words

_LONGEST = turns.TURN_CHARACTERS + MARGIN
_STEP, _REACH = 4, 100  # rows around a page in which its calls and results may lie
_COMPACTED = "Context compacted: from here on, the model saw a summary of the turns above"
_CONTINUED = "Context compacted: Hermes went on from a summary, in the session {}"


def subagent_callers(context: Context, table: SessionTable, session: str) -> Mapping[str, Caller]:
    """The call that started each subagent of a conversation."""
    lineage, chain = table.lineage, table.lineage.chain(session)
    children = (each for link in chain for each in lineage.children.get(link, ()))
    subagents = [table.sessions[e] for e in children if lineage.relation[e] == "subagent"]

    def read(db: Database) -> Mapping[str, Caller]:
        copied = (copies_in(context, table).of(db, table, link) for link in chain)
        return callers_of(db, chain, subagents, {e for each in copied for e in each.originals})

    if not subagents:
        return {}
    # The cache is the table's, which is replaced when a message is written.
    return table.cache.get(("callers", chain[0]), partial(context.store(table.path).read, read))


@dataclass(frozen=True)
class _Rows(Paged[Record]):
    """An export holds every text whole, so it is read in batches of a few megabytes."""

    export: Callable[[], Iterator[Record]] | None = None

    def __iter__(self) -> Iterator[Record]:
        return self.export() if self.export else super().__iter__()


class _Page(NamedTuple):
    before: list[Message]  # back to the call behind its first results
    messages: list[Message]
    after: list[Message]  # the results of its last calls
    copied: dict[str, Copied]


def transcript(context: Context, held: SessionRow, query: Query) -> Collection:
    own = _Transcript(context, held, query)
    own.store.read(own.survey)
    definition = "this session" if len(own.links) == 1 else "this conversation's sessions"
    lost = own.asked is not None and own.wanted is None
    export = own.export if query.suffix in (".md", ".csv") else None
    return Collection.of(
        _Rows(len(own.ids), own.fetch, export=export),
        f"rows of {definition}, compacted and rewound ones included, in the order written",
        description="Copies made by compaction are left out." if query.suffix == ".md" else "",
        display="thread",
        start=own.start,
        notes=[
            f"This session has no message {own.asked}." if lost else "",
            *held.table.facts.notes,
        ],
        empty="Nothing was said in this session.",
    )


class _Transcript:
    """One request's view. People read a whole chain; JSON and CSV keep to the one session."""

    def __init__(self, context: Context, held: SessionRow, query: Query) -> None:
        self.context, self.query, (self.table, self.session) = context, query, held
        self.store, self.limit = context.store(self.table.path), query.limit or DEFAULT_LIMIT
        chain = self.table.lineage.chain(self.session.id)
        self.links = chain if query.suffix in ("", ".md") else (self.session.id,)
        self.asked = self.wanted = query.number("message")
        self.marks = search_words(query.get("mark"))
        self.bases: dict[str, str] = {}

    def survey(self, db: Database) -> None:
        """List the rows and read the likeliest page, in one transaction."""
        self.ids: list[int] = []
        self.dividers: dict[int, str] = {}
        self.by_link = {link: message_ids(db, link) for link in self.links}
        place = 0
        for link, ids in self.by_link.items():
            if self.ids and ids:
                self.dividers[ids[0]] = _CONTINUED.format(link)
            # Lists lead to a chain's last link, so that one opens at the first word.
            if link == self.session.id and (self.asked or link != self.links[-1]):
                place = len(self.ids) + bisect_left(ids, self.asked or 0)
            self.ids += ids
        if self.asked is not None and self.asked not in self.ids:
            self.wanted = self._renumbered(db)
        if self.wanted is not None:
            place = self.ids.index(self.wanted)
        first = min(place, max(len(self.ids) - 1, 0)) // self.limit * self.limit
        self.start = first if self.query.offset is None else self.query.offset
        self.first_page = self._read(self.start, self.limit, False, db)

    def _renumbered(self, db: Database) -> int | None:
        with suppress(ValueError):
            at = float(self.query.get("at"))
            return message_at(db, self.session.id, at, self.query.get("role"))
        return None

    def fetch(self, offset: int, count: int) -> list[Record]:
        page = self.first_page
        if (offset, count) != (self.start, self.limit):
            page = self.store.read(partial(self._read, offset, count, False))
        return self._records(page, exporting=False)

    def export(self) -> Iterator[Record]:
        offset = 0
        while offset < len(self.ids):
            count = self.store.read(partial(batch_size, ids=self.ids, start=offset))
            page = self.store.read(partial(self._read, offset, count, True))
            yield from self._records(page, exporting=True)
            offset += count

    def _is_whole(self, message: int) -> bool:
        query = self.query
        if self.asked is None:
            return bool(query.get("full") or query.get("raw"))
        return message == self.wanted and bool(query.get("full") or query.get("raw"))

    def _read(self, offset: int, count: int, exporting: bool, db: Database) -> _Page:
        def rows(ids: Sequence[int], longest: int | None = _LONGEST) -> list[Message]:
            return [parse_message(row) for row in read_rows(db, ids, longest)] if ids else []

        shown = self.ids[offset : offset + count]
        searched = self.wanted if self.marks else None
        whole = shown if exporting else [e for e in shown if e == searched or self._is_whole(e)]
        messages = rows(shown, None if whole is shown else _LONGEST)
        if whole and not exporting:
            again = {each.id: each for each in rows(whole, None)}
            messages = [again.get(each.id, each) for each in messages]
        before: list[Message] = []
        for end in range(offset, max(offset - _REACH, 0), -_STEP) if messages else ():
            if (before or messages)[0].role != "tool":
                break
            before[:0] = rows(self.ids[max(end - _STEP, 0) : end])
        waiting = 0
        for each in (*before, *messages):
            waiting = waiting - 1 if each.role == "tool" else len(each.calls)
        after = rows(self.ids[offset + count : offset + count + min(max(waiting, 0), _REACH)])
        copies = copies_in(self.context, self.table)
        links = {each.session_id for each in messages}
        return _Page(before, messages, after, {e: copies.of(db, self.table, e) for e in links})

    def _records(self, page: _Page, exporting: bool) -> list[Record]:
        suffix, on_page = self.query.suffix, {each.id for each in page.messages}
        answers = _answers([*page.before, *page.messages, *page.after])
        endings = {
            (answer.call, answer.place): turns.Ending(
                answer.outcome, (), None if suffix or number in on_page else answer.result
            )
            for number, answer in answers.items()
        }
        # Once the chat has gone on, a call with no result will get none.
        for each in [each for each in page.messages if each.role != "tool"][:-1]:
            for place in range(len(each.calls)):
                endings.setdefault((each.id, place), turns.Ending("unanswered"))
        for call, links in self._subagents(page).items():
            endings[call] = endings.get(call, turns.Ending())._replace(subagents=links)
        dividers = self._compactions(page) | self.dividers
        records = []
        for each in page.messages:
            copied, answer = page.copied[each.session_id], answers.get(each.id)
            original, whole = copied.originals.get(each.id), self._is_whole(each.id)
            is_said_before = original and not each.text.startswith(SUMMARIES)
            if is_said_before and suffix == ".md":
                continue
            if each.id in copied.carried:
                each = each._replace(state="compacted")  # noqa: PLW2901
            setting = turns.Setting(
                self._base(each.session_id),
                suffix,
                whole or exporting,
                self.marks if each.id == self.wanted else None,
                whole and bool(self.query.get("raw")),
                turns.call_anchor(*answer[:2]) if answer and answer.call in on_page else "",
                answer.tool if answer else "",
                answer.outcome if answer else "",
                original,
                self._original_href(each.session_id, original) if original else "",
                dividers.get(each.id, ""),
                tuple(endings.get((each.id, n), _UNKNOWN) for n in range(len(each.calls))),
            )
            records.append(turns.turn(each, setting))
        return records

    def _base(self, session: str) -> str:
        if session not in self.bases:
            href = self.context.href("sessions", session, self.table.profile.name)
            self.bases[session] = href + ("&" if "?" in href else "?")
        return self.bases[session]

    def _original_href(self, session: str, original: int) -> str:
        is_own = original >= self.by_link[session][0]
        holder = session if is_own else self.table.sessions[session].parent
        return f"{self._base(holder)}message={original}#message-{original}"

    def _compactions(self, page: _Page) -> dict[int, str]:
        found = {}
        for link, copied in page.copied.items():
            ids = self.by_link[link]
            if copied.last_compacted and copied.last_compacted < ids[-1]:
                found[ids[bisect_right(ids, copied.last_compacted)]] = _COMPACTED
        return found

    def _subagents(self, page: _Page) -> dict[tuple[int, int], tuple[Link, ...]]:
        """The links of each call on the page, by its row and its place there."""
        rows = {e.id for e in page.messages for call in e.calls if call.name == DELEGATE}
        if not rows:
            return {}
        context, table = self.context, self.table
        by_message = table.cache.get(("called", self.session.id), self._called)
        started = [pair for row in rows for pair in by_message.get(row, ())]
        names = titles(context, [SessionRow(table, table.sessions[e]) for e, _ in started])
        links: dict[tuple[int, int], list[Link]] = {}
        for (each, caller), name in zip(started, names, strict=True):
            link = Link(context.href("sessions", each, table.profile.name), f"Subagent: {name}")
            links.setdefault((caller.message, caller.call), []).append(link)
        return {call: tuple(own) for call, own in links.items()}

    def _called(self) -> dict[int, list[tuple[str, Caller]]]:
        by_message: dict[int, list[tuple[str, Caller]]] = {}
        for each, caller in subagent_callers(self.context, self.table, self.session.id).items():
            by_message.setdefault(caller.message, []).append((each, caller))
        return by_message


_UNKNOWN = turns.Ending()


class _Answer(NamedTuple):
    call: int  # the row that holds the call; 0 if none was found
    place: int
    tool: str
    outcome: str
    result: Message


def _answers(messages: Sequence[Message]) -> dict[int, _Answer]:
    """Each result by its row, with its call. Some models give every call the same id."""
    waiting: dict[str, list[tuple[int, int, str]]] = {}
    answers = {}
    for each in messages:
        if each.role == "tool":
            calls = waiting.get(each.call_id)
            call, place, name = calls.pop(0) if calls else (0, 0, "")
            tool = each.tool or name
            answers[each.id] = _Answer(call, place, tool, judge(tool, each.text).outcome, each)
        elif each.calls:
            made: dict[str, list[tuple[int, int, str]]] = {}
            for place, own in enumerate(each.calls):
                made.setdefault(own.id, []).append((each.id, place, own.name))
            waiting |= made
    return answers
