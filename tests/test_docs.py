"""The manual is true: its shell examples run, its flags exist and its links lead somewhere."""

import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def fenced(page, *languages):
    return re.findall(rf"^```(?:{'|'.join(languages)})\n(.*?)^```", page.read_text(), re.M | re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [p for p in PAGES if fenced(p, "sh")], ids=lambda p: p.name)
def test_a_pages_shell_examples_run_in_order_on_a_new_machine(page, machine):
    script = "\n".join(fenced(page, "sh"))
    done = subprocess.run(
        ["sh", "-ex", "-c", script],
        env=machine.env,
        cwd=machine.root,
        capture_output=True,
        text=True,
        input="",
    )
    assert done.returncode == 0, done.stderr


def test_examples_that_need_a_peer_name_only_commands_and_flags_that_exist(machine):
    blocks = "\n".join(block for page in PAGES for block in fenced(page, "console", "text"))
    calls = re.findall(
        r"^(?:\$ )?clawspan ([a-z]+)( [a-z-]+)?([^#|\n]*)", blocks.replace("\\\n", " "), re.M
    )
    assert calls
    helps = {}
    for command, word, rest in calls:
        for path in ((command,), (command, word.strip())):
            if path not in helps:
                helps[path] = machine.run(*path, "--help", env={"COLUMNS": "200"}).stdout
            if "COMMAND [ARGS]" not in helps[path]:
                break
        for flag in re.findall(r"(?<!--arg) (--[a-z-]+)", word + rest):
            assert flag in helps[path], f"clawspan {' '.join(path)} has no {flag}"


def test_every_link_leads_to_a_file_and_a_heading_that_exist():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            found = page.parent / target if target else page
            assert found.exists(), f"{page.name} links to {target}"
            assert not anchor or anchor in anchors(found), f"{page.name} links to {target}#{anchor}"
