import unittest

from hermes.portal.text.aliases import aliased, resolved
from hermes.portal.text.mask import mask
from tests.support import SECRET_TAIL


class Aliases(unittest.TestCase):
    def test_keys_in_an_id_are_replaced_apart_and_lead_back(self):
        name = f"Notes/ghp_{SECRET_TAIL} and hf_{SECRET_TAIL}.md"
        shown = aliased(name)
        self.assertRegex(shown, r"^Notes/masked-(\w{10}) and masked-(?!\1)\w{10}\.md$")
        self.assertEqual((resolved(shown), aliased(shown), mask(shown)), (name, shown, shown))

    def test_other_text_stays_as_typed(self):
        for text in ("token=refresh_flow2", "Call +14155550123.md", "masked-0123456789"):
            self.assertEqual((aliased(text), resolved(text)), (text, text))
