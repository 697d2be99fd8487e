"""What it all cost, and why."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import date
from functools import cache, partial

from hermes.portal.domains.base import ALL_PROFILES
from hermes.portal.domains.parts import Detail, Part
from hermes.portal.domains.shared.sessions import (
    COST,
    PERIOD_OPTIONS,
    StoreDomain,
    Stores,
    blanked,
    cost_fields,
    job_names,
    readable,
)
from hermes.portal.domains.usage import findings, totals, views
from hermes.portal.domains.usage.reader import DIMENSIONS, PERIOD, WITH_PAGES, Scope
from hermes.portal.model import Collection, Count, Field, Finding, Link, Record, rows_of
from hermes.portal.query import DAYS, FROM, PROFILE, SINCE, TO, Filter, Query, is_day
from hermes.portal.sources.context import Context
from hermes.portal.store.ledger import tally_of_days
from hermes.portal.store.session_index import SessionTable
from hermes.portal.text.mask import matching


class Usage(StoreDomain):
    key = "usage"
    title = "Usage"
    summary = "Tokens and cost by day, model, job and conversation."
    headline = COST
    filters = (
        PROFILE,
        replace(DAYS, where="both"),
        *(Filter(key, key.title(), f"Spend of one {key}", where="both") for key in DIMENSIONS),
        Filter(
            "price_as",
            "Price as",
            "A model whose prices to put on all tokens",
            where="both",
            blank="No other model",
        ),
        replace(SINCE, control="none", where="both"),
        replace(FROM, where="both"),
        replace(TO, where="both"),
        Filter(
            "by", "Kind", "What the id names", control="none", where="record", choices=WITH_PAGES
        ),
    )

    def summarise(self, snapshot: Stores, query: Query) -> Collection:
        scope = self._scope(snapshot, query)
        tally = scope.tally
        lacking = tally.sessions - tally.estimated
        month = totals.month_fields(scope, self._everyone(snapshot))
        return Collection(
            Count(tally.estimated, "sessions with a stored cost estimate"),
            extra_counts=[
                Count(tally.sessions, "all sessions"),
                Count(lacking, "sessions with no estimate"),
            ],
            description=totals.answer(scope),
            metrics=[*totals.total_fields(scope, month), *totals.recent_spend(scope)],
            notes=[
                *self.notes(snapshot, query),
                totals.omissions(scope),
                totals.pruning_note(scope),
                *totals.price_notes(scope),
            ],
            incomplete=self.left_out(snapshot, query),
        )

    def figure_of(self, tables: Sequence[SessionTable], query: Query) -> Field:
        scope = Scope(self.context, tables, query)
        return blanked(cost_fields(scope.tally.spend), scope.unknown)[0]

    def listings(self, snapshot: Stores, query: Query) -> Sequence[Part]:
        scope = cache(partial(self._scope, snapshot, query))  # a failure belongs to each part

        def days() -> Collection:
            return views.by_day(scope()).but(notes=self.notes(snapshot, query))

        return [
            Part("by-day", "By day", days, main_preview=7),
            *self._splits(scope, snapshot, query, None),
            Part("by-month", "By month", lambda: views.by_month(scope()), half=True),
            Part("tokens", "Tokens", lambda: views.by_kind(scope()), half=True),
            Part("top-sessions", "Sessions by cost", lambda: views.top_sessions(scope())),
            Part("by-job", "By cron job", lambda: views.by_job(scope())),
            Part("model-calls", "Speed and caching", lambda: totals.model_calls(scope())),
            Part("by-tool", "By tool", lambda: views.by_tool(scope())),
            Part("prices", "Prices", lambda: totals.prices(scope()), narrowed=False),
        ]

    def page(self, snapshot: Stores, record_id: str, query: Query) -> Detail | None:
        asked = query.get("profile")
        names = [asked] if asked else [profile.name for profile in self.candidates(query)]
        kinds = [query.get("by")] if query.get("by") else WITH_PAGES
        day = date.fromisoformat(record_id) if is_day(record_id) and not query.get("by") else None
        for name in names:
            tables = [table for table in readable(snapshot) if name in ("*", table.profile.name)]
            shown = "" if name == self.context.default_profile else name
            scope = Scope(self.context, tables, query.where(profile=shown, by=""))
            if day and any(day in table.ledger.by_day() for table in tables):
                return replace(self._day_page(snapshot, scope, day), profile=name)
            for kind in kinds:
                if any(record_id in table.ledger.split(kind) for table in tables):
                    return replace(self._route_page(snapshot, scope, kind, record_id), profile=name)
        return None

    def find(self, snapshot: Stores, text: str, query: Query) -> Collection:
        scope = self._scope(snapshot, Query().where(profile=query.get("profile") or "*"))
        routes = [(k, *pair) for k in WITH_PAGES for pair in scope.ledger.split(k).items()]
        records = [
            Record(
                name, name, kind, fields=cost_fields(tally.spend), href=scope.href(name, by=kind)
            )
            for kind, name, tally in matching(routes, text, lambda route: route[1])
        ]
        if is_day(text) and (own := scope.ledger.by_day().get(date.fromisoformat(text))):
            cost = cost_fields(tally_of_days(own).spend)
            records.append(Record(text, text, "day", fields=cost, href=scope.href(text)))
        return Collection.of(rows_of(records), "models, providers and days with that name")

    def options(self, snapshot: Stores, key: str, query: Query) -> Sequence[tuple[str, str]]:
        if key == "days":
            return PERIOD_OPTIONS
        if key == "folder":
            return ()  # too long for a menu; `by-folder` links to each
        # Under the other filters, so that no value gives an empty page.
        scope = self._scope(snapshot, query.where(**{key: ""}))
        if key == "price_as":
            if query.collection != "prices":
                return ()
            used = (name for name in scope.ledger.split("model") if totals.quote_for(scope, name))
            names = dict.fromkeys([*self.context.settings().prices, *used])
            return [(name, name) for name in names]
        labels: dict[str, str] = {}
        for table in scope.tables if key == "job" else ():
            labels |= job_names(self.context, table)
        return [(name, labels.get(name, name)) for name in scope.ledger.split(key)]

    def inspect(self, snapshot: Stores) -> Iterator[Finding]:
        everyone = self._everyone(snapshot)
        yield from findings.over_budget(everyone)
        if not self.left_out(snapshot, ALL_PROFILES):
            yield from findings.prices_for_no_model(everyone)
        for table in readable(snapshot):
            yield from findings.spikes(self.context, table)
            yield from findings.implausible_costs(self.context, table)

    def _scope(self, snapshot: Stores, query: Query) -> Scope:
        return Scope(self.context, self.tables(snapshot, query), query)

    def _everyone(self, snapshot: Stores) -> Scope:
        return Scope(self.context, readable(snapshot), ALL_PROFILES)

    def _splits(
        self, scope: Callable[[], Scope], snapshot: Stores, query: Query, record_id: str | None
    ) -> list[Part]:
        def split(dimension: str) -> Collection:
            return views.by_dimension(scope(), dimension)

        def profiles() -> Collection:
            everyone = query.where(profile="*")
            found = views.by_profile(self._scope(snapshot, everyone), record_id)
            return found.but(
                notes=self.notes(snapshot, everyone),
                sources=self.sources(everyone),
                incomplete=self.left_out(snapshot, everyone) if query.collection else (),
            )

        return [
            *(
                Part(f"by-{key}", f"By {key}", partial(split, key), half=True)
                for key in DIMENSIONS[:5]
            ),
            Part("by-profile", "By profile", profiles, half=True),
        ]

    def _day_page(self, snapshot: Stores, asked: Scope, day: date) -> Detail:
        timeless = asked.timeless
        scope, name = findings.on_day(timeless, day), day.isoformat()
        days = [other for other in timeless.ledger.by_day() if other]
        steps = (
            ("← Day before", max((other for other in days if other < day), default=None)),
            ("Day after →", min((other for other in days if other > day), default=None)),
        )
        record = Record(
            name,
            views.day_title(day),
            findings.sentence(timeless, day),
            [_whose(scope)],
            totals.total_fields(scope),
            links=[
                Link(timeless.href(other.isoformat()), label) for label, other in steps if other
            ],
            href=timeless.href(name),
        )
        conversations = partial(views.by_conversation, scope)
        parts = [
            Part("by-conversation", "By conversation", conversations, main_preview=8),
            *self._splits(lambda: scope, snapshot, scope.query, name),
            Part("tokens", "Tokens", partial(views.by_kind, scope), half=True),
            Part("by-job", "By cron job", partial(views.by_job, scope, with_rest=True)),
            Part("sessions", "Sessions", partial(views.top_sessions, scope)),
        ]
        return Detail(record, parts, unused=PERIOD, implied={"from": name, "to": name})

    def _route_page(self, snapshot: Stores, asked: Scope, kind: str, name: str) -> Detail:
        scope = asked.where(**{kind: name})
        fields = totals.total_fields(scope)
        href = asked.href(name, by=kind)
        others = self._splits(lambda: scope, snapshot, scope.query, name)
        parts = [
            Part("by-day", "By day", partial(views.by_day, scope), main_preview=7),
            Part("sessions", "Sessions", partial(views.top_sessions, scope), preview=10),
            Part("model-calls", "Speed and caching", partial(totals.model_calls, scope)),
            *(part for part in others if part.key != f"by-{kind}"),
            Part("by-job", "By cron job", partial(views.by_job, scope, with_rest=True)),
        ]
        record = Record(name, name, badges=[kind, _whose(scope)], fields=fields, href=href)
        return Detail(record, parts, unused=[kind], implied={kind: name})


def _whose(scope: Scope) -> str:
    return "all profiles" if scope.query.get("profile") == "*" else scope.tables[0].profile.name


def build_domain(context: Context) -> Usage:
    return Usage(context)
