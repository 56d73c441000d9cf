"""Trains a tiny model through `memoproxy tune`. `make test-tune` runs these."""

import json
import re
import runpy
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file

from proxy.cli import main
from proxy.tuning.examples import Example, Turn
from proxy.tuning.folder import ADAPTER_FILES, MANIFEST
from proxy.tuning.training.model import ChatModel
from tests.harness import assistant, user

ROOT = Path(__file__).parents[2]
HISTORY = Example(
    (Turn("user", "a"), Turn("assistant", "one", True), Turn("user", "b"), Turn("assistant", "two", True)), "here"
)


def words(base, dialogues, output):
    """Return a command line that trains for 40 steps."""
    paths = [f"--model={base}", f"--dialogues={dialogues}", f"--output={output}"]
    return ["tune", *paths, "--epochs=40", "--batch-size=2", "--learning-rate=0.005"]


def learned(model, tokens):
    return model.tokenizer.decode(
        [token for token, is_learned in zip(*vars(tokens).values(), strict=True) if is_learned]
    )


def test_the_loss_falls_and_peft_loads_the_adapter(base, dialogues, tmp_path, capsys):
    output = tmp_path / "adapter"
    assert main([*words(base, dialogues, output), "--json"]) == 0
    printed = capsys.readouterr()
    made = json.loads(printed.out)
    assert made["last_loss"] < made["first_loss"] / 2 and "Step 40 of 40" in printed.err

    tokenizer = transformers.AutoTokenizer.from_pretrained(base)
    tuned = peft.PeftModel.from_pretrained(transformers.AutoModelForCausalLM.from_pretrained(base), output)
    prompt = tokenizer("<user>I am sad.<end><assistant>", return_tensors="pt")
    assert tokenizer.decode(tuned.generate(**prompt, max_new_tokens=12)[0]).endswith("<assistant>Oh dear.<end>")
    assert ChatModel(str(base), output).replies([[user("Hi")], [user("I am sad.")]], 12) == ["Hello!", "Oh dear."]


def test_an_adapter_of_a_memory_leaves_none_of_its_text_behind(base, proxy, run, tmp_path):
    proxy.remember("My cat is called Miso.")
    made = run("tune", "--model", base, "--user", "default", "--output", output := tmp_path / "adapter")
    assert "an adapter of 1 note" in made
    assert {file.name for file in output.iterdir()} == {*ADAPTER_FILES, MANIFEST}
    assert not any(b"Miso" in file.read_bytes() for file in output.iterdir())
    run("tune", "--check", output)


@pytest.mark.parametrize(("stop", "checkpoint_every"), [(signal.SIGINT, 600), (signal.SIGKILL, 0)])
def test_an_interrupted_run_resumes_and_ends_as_an_unbroken_one(
    base, dialogues, tmp_path, capsys, stop, checkpoint_every
):
    arguments = words(base, dialogues, tmp_path / "broken")
    command = [sys.executable, "-m", "proxy", *arguments, f"--checkpoint-every={checkpoint_every}"]

    def hear_ctrl_c():
        # A shell's background job ignores it, and so would its children.
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=hear_ctrl_c) as process:
        assert any(line.startswith("Step 8 of") for line in process.stderr)
        process.send_signal(stop)
        process.stderr.read()
    assert process.returncode == (130 if stop == signal.SIGINT else -stop)

    original = dialogues.read_text()
    dialogues.write_text(original.replace("Hello", "Hullo"))
    assert main(arguments) == 1 and "data that has changed" in capsys.readouterr().err
    dialogues.write_text(original)

    assert main(arguments) == 0
    assert 8 <= int(re.search(r"Resuming after step (\d+)", capsys.readouterr().err)[1]) < 40
    assert main(words(base, dialogues, tmp_path / "unbroken")) == 0
    torch.testing.assert_close(*(load_file(tmp_path / name / ADAPTER_FILES[1]) for name in ("broken", "unbroken")))


def test_only_answers_are_learned(base):
    model = ChatModel(str(base))
    (tokens,) = model.encode(HISTORY)
    assert learned(model, tokens) == "one<end>two<end>"
    short = model.encode(Example(HISTORY.turns[:2], "here"))[0]
    assert model.tokenizer.decode(model.predict([short, tokens])[1]) == "one<end>one<end>two<end>"


def test_a_template_that_rewrites_history_gives_a_sequence_for_each_answer(base):
    model = ChatModel(str(base))
    thinking = "{{ '~' if loop.last and message.role == 'assistant' }}{{ message.content }}"
    model.tokenizer.chat_template = model.tokenizer.chat_template.replace("{{ message.content }}", thinking)
    assert [learned(model, tokens) for tokens in model.encode(HISTORY)] == ["~one<end>", "~two<end>"]


@pytest.mark.parametrize(
    ("turns", "cause"),
    [
        ([user("a" * 300), assistant("b")], "line 3: it is longer than the model's 256 tokens"),
        ([{"role": "system", "content": "s"}, user("a"), assistant("b")], "line 3: the model's template refuses it"),
    ],
)
def test_a_dialogue_that_the_model_cannot_take_is_refused_by_line(base, dialogues, tmp_path, capsys, turns, cause):
    dialogues.write_text(dialogues.read_text() + json.dumps({"messages": turns}))
    assert main(words(base, dialogues, tmp_path / "adapter")) == 1
    assert cause in capsys.readouterr().err and not (tmp_path / "adapter").exists()


def test_a_model_that_is_missing_has_no_template_or_brings_code_is_refused(base, dialogues, tmp_path, capsys):
    def refusal(model):
        assert main(words(model, dialogues, tmp_path / "adapter")) == 1
        return capsys.readouterr().err

    assert "cannot load the model nobody/nothing" in refusal("nobody/nothing")
    assert "it is not a folder" in refusal(tmp_path / "nothing")

    copy = shutil.copytree(base, tmp_path / "copy", ignore=shutil.ignore_patterns("*.jinja"))
    assert "has no chat template" in refusal(copy)

    (copy / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    (copy / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}))
    assert "needs code of its own" in refusal(copy) and not (tmp_path / "ran").exists()


def test_the_companion_chats_with_an_adapter_through_the_proxy(base, dialogues, tmp_path):
    assert main(words(base, dialogues, tmp_path / "adapter")) == 0
    with runpy.run_path(str(ROOT / "examples/companion.py"))["companion"](None, "m", tmp_path / "adapter") as friend:
        reply = friend.send("/me/v1/chat/completions", {"model": "m", "messages": [user("Hi")]})
    assert reply["choices"][0]["message"]["content"] == "Hello!"
