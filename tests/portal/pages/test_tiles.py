from hermes.portal.demo import skills, story
from hermes.portal.demo.story import JOBS, Demo
from hermes.portal.pages.home import skill_tiles
from hermes.portal.taxonomy import GROUPS
from tests.portal.domains.skills.case import SkillCase


class Tiles(SkillCase):
    def tiles(self, portal):
        portal.registry["skills"].snapshot()
        return skill_tiles(portal.registry)

    def test_eight_groups_share_no_box_and_each_has_its_gradient(self):
        boxes, styles = [box for g in GROUPS for box in g.boxes], self.portal().text("/app.css")
        self.assertEqual((len(GROUPS), len(boxes)), (8, len(set(boxes))))
        for group in GROUPS:
            self.assertIn(f'[data-accent="{group.key}"] {{ --gradient: linear-gradient(', styles)

    def test_a_tile_counts_what_its_link_lists_and_the_rest_is_named(self):
        for folder in ("GitHub/a", "GitHub/b", "devops/c", "garden/d"):
            self.skill(folder)
        portal = self.portal()
        tiles, rest = self.tiles(portal)
        self.assertEqual(tiles.description, "The groups cover 3 of 4 skills.")
        for tile in tiles.records:
            listed = portal.overview(tile.href.replace("?", ".json?"))["names"]
            self.assertEqual(tile.values["skills"], listed)
        build = tiles.records[0]
        self.assertEqual([link.label for link in build.links], ["GitHub 2", "devops 1"])
        self.assertEqual([each.title for each in rest.records], ["garden"])

    def test_with_no_skills_folder_the_tiles_show_no_zeros(self):
        (found,) = self.tiles(self.portal())
        self.assertEqual((found.count.value, list(found.records)), (None, []))

    def test_the_demo_fills_every_tile_and_has_two_faults(self):
        demo = Demo(self.tmp, 1_780_000_000)
        for write in (story.write_config, skills.write_skills, skills.write_plugins):
            write(demo)
        portal = self.portal(demo.root)
        self.assertTrue(all(tile.values["skills"] for tile in self.tiles(portal)[0].records))
        found = self.findings("skills", portal) + self.findings("plugins", portal)
        self.assertEqual([each.kind for each in found], ["skill_shadowed", "plugin_failed"])
        for job in JOBS:
            listed = portal.by_id(f"/skills.json?profile={job.profile}", "skills")
            self.assertEqual(listed[job.skill]["uses"], len(demo.runs(job)))
