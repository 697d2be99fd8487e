"""A home with logs, under a clock that stands still."""

from datetime import UTC, datetime, timedelta

from tests.support import Case

NOON = datetime(2026, 5, 13, 12, tzinfo=UTC)


def line(message, hours_ago=1, level="ERROR", origin="tools.web"):
    return (
        f"{NOON - timedelta(hours=hours_ago):%Y-%m-%d %H:%M:%S},000 {level} {origin}: {message}\n"
    )


class LogsCase(Case):
    def client(self):
        client = self.portal(now=NOON.timestamp)
        client.context.waits_for_scans = True
        return client

    def log(self, *lines, name="agent.log"):
        return self.home.write(f"logs/{name}", "".join(lines))

    def titles(self, key="records", url="/logs.json"):
        return [each["title"] for each in self.client().records(url, key)]

    def notes(self):
        return " ".join(self.client().collection("/logs.json", "files")["notes"])

    def findings(self):
        domain = self.client().registry["logs"]
        return list(domain.inspect(domain.snapshot()))
