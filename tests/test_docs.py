import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest
import reference
from chat_server import scripted_chat
from helpers import ROOT

from capsulekit.cli.main import COMMANDS, capsule
from capsulekit.config.parsing import parse
from capsulekit.wake.capsule import source_of

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
WALK_THROUGHS = [ROOT / "docs" / name for name in ("walkthrough.md", "building.md", "loop.md")]
PROGRAMS = Path(sys.executable).parent
COMPANION = [
    "I will keep that in mind.\nRemember (fact, key home): Ana lives in Porto.\n"
    "Remember (safety concern): Ana's sister Rita is allergic to walnuts.",
    "Good luck!\nRemember (fact, key home): Ana lives in Ghent.\n"
    "Remember (event, on today): Ana gets the keys to her new flat.",
]


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_of_each_page_work(page, tmp_path):
    home = tmp_path / "home"
    shutil.copytree(ROOT / "examples", home / "examples")
    run = {"cwd": home, "check": True, "env": os.environ | {"PATH": f"{PROGRAMS}:{os.environ['PATH']}"}}
    if page not in WALK_THROUGHS and (blocks(page, "sh") or blocks(page, "python")):
        subprocess.run(["capsule", "init"], **run)
    for script in blocks(page, "sh") if page not in WALK_THROUGHS else ():
        subprocess.run(["sh", "-e", "-c", script], **run)
    for script in blocks(page, "python"):
        subprocess.run([sys.executable, "-c", script], **run)
    for text in blocks(page, "toml"):
        assert all(source_of(section) for section in parse(text).section if section.source)
    for text in blocks(page, "json"):
        assert all(map(json.loads, re.split(r"\n(?=\{)", text)))
    for line in (line for text in blocks(page, "shell") for line in text.splitlines() if line.startswith("capsule ")):
        words = shlex.split(re.sub(r"--agent \w+", "", line), comments=True)  # these would not end, or need your files
        capsule.get_command(None, words[1]).make_context(words[1], words[2:])


@pytest.mark.parametrize("page", WALK_THROUGHS, ids=lambda page: page.name)
def test_each_step_of_a_walk_through_prints_what_it_shows(page, tmp_path):
    steps = re.findall(r"(?ms)^```sh\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", page.read_text())
    script = "echo NEXT STEP\n".join(commands for commands, _ in steps)
    environment = os.environ | {"PATH": f"{PROGRAMS}:{os.environ['PATH']}"}
    with scripted_chat([*COMPANION], []) as url:
        environment |= {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "dummy"}
        printed = subprocess.check_output(["sh", "-e", "-c", script], cwd=tmp_path, env=environment, text=True)
    for (_, shown), output in zip(steps, printed.split("NEXT STEP\n"), strict=True):
        for line in shown.splitlines():
            assert re.search(f"(?m)^{'.*'.join(map(re.escape, line.split('…')))}$", output), output


def test_every_link_leads_to_a_page_and_a_heading():
    for page in PAGES:
        for name, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]+))?\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), (page.name, name)
            headings = re.findall("(?m)^#+ (.*)", target.read_text()) if anchor else []
            assert not anchor or anchor in [re.sub(r"[^\w-]", "", each.lower().replace(" ", "-")) for each in headings]


def test_the_reference_is_current():
    assert (ROOT / "docs/reference.md").read_text() == reference.reference(), "run `make reference`"


def test_every_help_has_an_example():
    commands = [capsule, *(capsule.get_command(None, name) for name in COMMANDS)]
    commands += capsule.get_command(None, "ledger").commands.values()
    assert all("Example:" in command.get_help(click.Context(command)) for command in commands)


def test_version_and_completion(site):
    assert site.run("--version").stdout.startswith("capsulekit 0.")
    asked = {"_CAPSULE_COMPLETE": "bash_complete", "COMP_WORDS": "capsule ledger cl", "COMP_CWORD": "2"}
    assert site.run(env=os.environ | asked).stdout == "plain,claim\n"
