"""The manual's links lead somewhere, and it leaves out nothing that a user can type."""

import json
import re
import unittest

from manual import FENCE, PAGES, SOURCE, commands, flags_in, tilesmith

MANUAL = "\n".join(page.read_text() for page in PAGES)


def prose(page):
    return FENCE.sub("", page.read_text())


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def keys_in(schema):
    if isinstance(schema, dict):
        yield from schema.get("properties", {})
        schema = list(schema.values())
    for part in schema if isinstance(schema, list) else []:
        yield from keys_in(part)


class References(unittest.TestCase):
    def test_links_and_paths_exist(self):
        for page in PAGES:
            for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose(page)):
                with self.subTest(page=page.name, link=f"{path}#{anchor}"):
                    target = page.parent / path if path else page
                    self.assertTrue(target.exists())
                    self.assertTrue(not anchor or anchor in anchors(target))
            folders = "api|benchmarks|cli|core|examples|plugins|reports|scripts|search|tests"
            for path in re.findall(rf"`((?:{folders})/[a-z0-9_./-]*)`", prose(page)):
                self.assertTrue((SOURCE / path).exists(), f"{page.name}: {path}")

    def test_the_readme_lists_every_page(self):
        for page in SOURCE.glob("docs/*.md"):
            self.assertIn(f"(docs/{page.name})", PAGES[0].read_text())

    def test_every_command_and_flag_is_described(self):
        for command in commands():
            self.assertIn(f"`{command}", (SOURCE / "docs/commands.md").read_text())
            flags = flags_in(tilesmith("--complete", command, "--").stdout)
            self.assertEqual(flags - flags_in(MANUAL), set(), command)

    def test_every_key_is_described(self):
        code = " ".join(re.findall(r"`[^`\n]+`", MANUAL))
        keys = set(keys_in(json.loads(tilesmith("schema").stdout)))
        self.assertEqual({key for key in keys if not re.search(rf"\b{key}\b", code)}, set())
