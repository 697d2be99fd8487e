from datetime import UTC, datetime

from hermes.portal.demo import cron, gateway, sessions, skills, story
from hermes.portal.demo.story import Demo
from tests.support import DAY, Case


class CronAndLogs(Case):
    def test_they_show_only_their_planted_faults_at_any_hour(self):
        monday = datetime(2026, 5, 11, tzinfo=UTC).timestamp()
        planted = {
            "cron": ["cron_failed", "cron_missing_skill", "cron_removed", "cron_undelivered"],
            "logs": ["error_new"],
        }
        for number, seconds in enumerate((10, 5 * 3600 + 60, 9 * 3600 + 130, 3.9 * DAY)):
            demo = Demo(self.tmp / str(number), monday + seconds)
            self.env["HOME"] = str(demo.folder)
            for write in (
                story.write_config,
                sessions.write_sessions,
                cron.write_jobs,
                gateway.write_gateways,
                gateway.write_logs,
                skills.write_skills,
            ):
                write(demo)
            for key in planted:
                client = self.portal(demo.root, lambda at=demo.now: at, demo=True)
                domain = client.registry[key]
                found = sorted(each.kind for each in domain.inspect(domain.read()))
                self.assertEqual(found, planted[key], seconds)
