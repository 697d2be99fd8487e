import unittest
from urllib.parse import unquote, urlsplit

from hermes.portal.text.mask import resolved
from hermes.portal.text.urls import url
from tests import fuzzing


class Addresses(unittest.TestCase):
    def test_empty_parameters_are_left_out_but_zero_is_kept(self):
        address = url("usage", profile="*", from_="a&b", to=None, model="", offset=0)
        self.assertEqual(address, "/usage?profile=*&from=a%26b&offset=0")

    def test_any_id_is_one_segment_that_reads_back(self):
        for record_id in fuzzing.mixtures(("/", "?", "#", "%2F", "+", " ", *fuzzing.MARKUP)):
            with fuzzing.naming(record_id):
                address = url("vault", record_id)
                self.assertRegex(address, r"^/vault/[\w%.~-]+$")
                segment = urlsplit(address).path.removeprefix("/vault/")
                self.assertEqual(resolved(unquote(segment, errors="surrogatepass")), record_id)
