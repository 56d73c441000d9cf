"""This module gathers the examples for an adapter, and trains it with a display of its progress."""

import sys
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from random import Random
from statistics import mean

from tqdm import tqdm

from cache_policies.keys import digest, dumps
from proxy.cli import options
from proxy.cli.commands.tune.dialogues import read_dialogues
from proxy.cli.commands.tune.fetching import fetch_memory
from proxy.cli.output import counted, print_json
from proxy.errors import StartupError, require_extra
from proxy.settings import EmbedderSettings
from proxy.tuning.examples import Example, as_messages
from proxy.tuning.folder import AdapterFolder
from proxy.tuning.manifest import Manifest, Recipe, entries_for
from proxy.tuning.notes import Note
from proxy.tuning.questions import Questions

# Without a terminal, the progress is this many lines. The first and the last loss are means over as large a share.
REPORTS = 10


@dataclass(frozen=True)
class Material:
    """Holds what an adapter is to learn."""

    notes: list[Note]
    questions: Questions | None
    dialogues: list[Example]

    def examples(self, epochs: int, seed: int) -> list[Example]:
        """Return the examples of every epoch, in the order in which they are trained on."""
        random, examples = Random(seed), []
        for _ in range(epochs):
            epoch = [*(self.questions.draw(random) if self.questions else ()), *self.dialogues]
            random.shuffle(epoch)
            examples += epoch
        return examples


def print_examples(flags: options.Flags) -> None:
    """Print each different example once, in the format that `--dialogues` reads."""
    material = _gather(flags)
    for example in dict.fromkeys([*material.dialogues, *material.examples(flags["epochs"], flags["seed"])]):
        messages = [
            message | ({"weight": 0} if turn.role == "assistant" and not turn.is_learned else {})
            for message, turn in zip(as_messages(example.turns), example.turns, strict=True)
        ]
        sys.stdout.buffer.write(dumps({"messages": messages}) + b"\n")
    sys.stdout.buffer.flush()


def tune(flags: options.Flags, as_json: bool) -> None:
    """Train an adapter, or go on with an unfinished one. What can be refused quickly is refused first."""
    folder = AdapterFolder(flags["output"])
    folder.refuse_if_taken(flags["overwrite"])
    material = _gather(flags, will_train=True)
    recipe = Recipe.model_validate({**flags, "model": _model_name(flags["model"])})
    examples = material.examples(recipe.epochs, recipe.seed)
    manifest = Manifest(
        recipe=recipe,
        user=flags["user"],
        memories=entries_for(material.notes),
        dialogues=len(material.dialogues),
        examples_hash=digest([digest([astuple(turn) for turn in example.turns]) for example in examples]),
    )
    counts = {"note": len(material.notes), "dialogue": len(material.dialogues)}
    sources = " and ".join(counted(count, noun) for noun, count in counts.items() if count)
    try:
        with folder.run(manifest, flags["overwrite"]):
            _say(f"Loading {recipe.model}, to learn {sources}.")
            losses = _train(recipe, examples, folder, flags["checkpoint_every"])
    except KeyboardInterrupt:
        if folder.checkpoint.exists():
            _say("Stopped. The same command resumes the run.")
        raise
    share = max(1, len(losses) // REPORTS)
    first, last = mean(losses[:share]), mean(losses[-share:])
    if as_json:
        made = {"output": str(folder.path), "memories": counts["note"], "dialogues": counts["dialogue"]}
        print_json(made | {"steps": len(losses), "first_loss": first, "last_loss": last})
    else:
        print(f"Wrote an adapter of {sources} to {folder.path}. The loss went from {first:.2f} to {last:.2f}.")


def _gather(flags: options.Flags, will_train: bool = False) -> Material:
    """Read the dialogues and the notes. A missing extra is reported between them, since a proxy is slow to start."""
    dialogues = read_dialogues(flags["dialogues"], flags["encoding"]) if flags["dialogues"] else []
    for module in ("torch", "transformers", "peft") if will_train else ():
        require_extra("memoproxy tune", "tune", module)
    notes = fetch_memory(options.client_target(flags), flags["user"]).notes() if flags["user"] else []
    if flags["user"] and not notes:
        raise StartupError(f"{flags['user']} has no current notes; check --user, --key and --tenant")
    return Material(notes, _questions_on(notes, flags) if notes else None, dialogues)


def _questions_on(notes: Sequence[Note], flags: options.Flags) -> Questions:
    """Prepare the questions with the default embedder, which runs here whichever one the proxy has."""
    from proxy.backends.embedders import load_embedder

    _say(f"Writing questions about {counted(len(notes), 'note')}.")
    default = EmbedderSettings(cache_dir=options.settings_of(flags).embedder.cache_dir)
    return Questions(notes, load_embedder(default.model, default.cache_dir).embed)


def _model_name(given: str) -> str:
    """Return a hub name as it is, and a folder as an absolute path, so that the adapter finds it from anywhere."""
    if (local := Path(given).expanduser()).is_dir():
        return str(local.resolve())
    if local.is_file() or given.startswith((".", "/", "~")):
        raise StartupError(f"cannot load the model {given}: it is not a folder in Transformers' format")
    return given


def _train(recipe: Recipe, examples: Sequence[Example], folder: AdapterFolder, checkpoint_every: float) -> list[float]:
    """Train, save the adapter among the folder's unfinished files, and return the loss of each step."""
    from proxy.tuning.training.model import ChatModel
    from proxy.tuning.training.trainer import Trainer

    model = ChatModel(recipe.model)
    trainer = Trainer(model, recipe, examples, folder.checkpoint)
    done, steps = len(trainer.losses), trainer.steps
    doing = f"Resuming after step {done} of {steps}" if done else f"Training for {counted(steps, 'step')}"
    _say(f"{doing}, on {model.device}.")
    with tqdm(total=steps, initial=done, unit="step", disable=None, leave=False) as bar:

        def report(loss: float) -> None:
            bar.set_postfix(loss=f"{loss:.2f}", refresh=False)
            bar.update()
            if bar.disable and len(trainer.losses) % max(1, steps // REPORTS) == 0:
                _say(f"Step {len(trainer.losses)} of {steps}: loss {loss:.2f}")

        trainer.train(checkpoint_every, report)
    trainer.save_adapter(folder.unfinished)
    return trainer.losses


def _say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)
