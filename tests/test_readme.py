"""Holds the README and the docs to the code: their snippets, commands, settings and links."""

import re
import shlex
from pathlib import Path

import click
import yaml

from proxy.cli.commands import memoproxy
from proxy.settings import Settings
from proxy.settings.controls import MemoryControls
from proxy.settings.loading import known_keys

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
PAGES = [README, *sorted(ROOT.glob("docs/**/*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
FLAG = re.compile(r"(?<![\w-])--[a-z][a-z-]*")


def snippets(language, pages=PAGES):
    return [text for page in pages for kind, text in FENCE.findall(page.read_text("utf-8")) if kind == language]


def prose(page):
    return FENCE.sub("", page.read_text("utf-8"))


def shell_lines():
    return [line.partition(" #")[0].strip() for text in snippets("sh") for line in text.splitlines()]


def quoted():
    return [" ".join(each.split()) for page in PAGES for each in re.findall(r"`([^`]+)`", prose(page))]


def commands(command, name="memoproxy"):
    """Yield each command's name, with its flags."""
    yield name, {flag for param in command.get_params(click.Context(command)) for flag in param.opts}
    for word, subcommand in getattr(command, "commands", {}).items():
        yield from commands(subcommand, f"{name} {word}")


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_the_readmes_snippet_prints_what_its_comments_say(proxy, upstream, monkeypatch, capsys):
    (snippet,) = snippets("python", [README])
    assert f"export OPENAI_BASE_URL=http://127.0.0.1:{Settings().server.port}/me/v1\n" in snippets("sh", [README])
    monkeypatch.setenv("OPENAI_BASE_URL", f"{proxy.url}/me/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "key")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    exec(snippet, {})
    printed = [line.split()[0] for line in capsys.readouterr().out.splitlines()]
    assert printed and printed == re.findall(r"(?m)^ask\(.*# ([\w-]+)", snippet)
    assert "Miso" in upstream.requests[1].prompt


def test_each_make_target_exists():
    named = {each.split()[1] for each in (*shell_lines(), *quoted()) if each.startswith("make ")}
    assert named and not named - {*re.findall(r"(?m)^([\w-]+):", (ROOT / "Makefile").read_text("utf-8"))}


def test_each_example_of_a_command_parses():
    # One with brackets is a synopsis.
    examples = [line for line in shell_lines() if line.startswith("memoproxy ") and "[" not in line]
    examples += [f"memoproxy serve {each}" for each in re.findall(r'make run ARGS="(.*?)"', README.read_text("utf-8"))]
    assert examples
    for example in examples:
        command, words = memoproxy, shlex.split(example)[1:]
        while isinstance(command, click.Group):
            command = command.commands[words.pop(0)]
        command.make_context(example, words)  # A usage error raises.


def test_each_command_and_flag_exists():
    known = dict(commands(memoproxy))
    first_column = " ".join(re.findall(r"(?m)^\| (`.*?`) \|", prose(ROOT / "docs/commands.md").partition("\n## ")[0]))
    listed = [f"memoproxy {each}" for each in re.findall(r"`([^`]+)`", first_column)]
    named = [each for each in (*shell_lines(), *quoted()) if each.startswith("memoproxy ")]
    assert listed and named
    for text in (*listed, *named):
        command = re.match(r"memoproxy(?: [a-z]+(?!\S))*", text)[0]
        assert command in known and {*FLAG.findall(text)} <= known[command], text
    alone = {flag for each in quoted() if each.startswith("--") for flag in FLAG.findall(each)}
    dockers = {"--network"}
    assert not alone.difference(dockers, *known.values())


def test_the_settings_in_the_docs_exist():
    ours = [each for each in map(yaml.safe_load, snippets("yaml")) if each.keys() != {"endpoints"}]  # LibreChat's
    assert ours and all(map(Settings.model_validate, ours))
    dotted = re.compile(rf"(?:{'|'.join(Settings.model_fields.keys() - {'router_settings'})})\.\w+")
    named = {found[0] for each in quoted() if (found := dotted.match(each))}
    assert named and not named - {*known_keys(), *(f"memory.{name}" for name in MemoryControls.model_fields)}


def test_each_link_leads_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page))]
    assert links
    for page, link in links:
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{page.name}: {link}"
