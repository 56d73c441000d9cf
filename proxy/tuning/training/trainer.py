"""Trains a LoRA adapter, and keeps a checkpoint from which an interrupted run goes on."""

import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from random import Random

import peft
import torch
from torch.nn import functional

from cache_policies.keys import digest
from cache_policies.text.classifiers.examples import NOTES, read_examples
from proxy.errors import StartupError, one_line
from proxy.tuning.examples import Example
from proxy.tuning.manifest import Recipe
from proxy.tuning.training.model import ChatModel, Tokens

# The learning rate rises over this share of the steps, and then falls to zero.
WARM_UP = 0.05
# Each step rehearses so many of the base model's own answers to general prompts, for so many tokens. Many short ones
# guard it better than a few long ones, since an answer's opening decides whether a note is recited.
REHEARSALS, REHEARSED_TOKENS = 4, 10
MOST_PROMPTS, LONGEST_PROMPT, PROMPTS_AT_ONCE = 1024, 70, 32
# A batch is run in pieces of about this many tokens, so that long dialogues fit in memory.
TOKENS_AT_ONCE = 2048


class Trainer:
    """Adds an adapter to a model and trains it. The same recipe and examples always give the same steps."""

    def __init__(self, model: ChatModel, recipe: Recipe, examples: Sequence[Example], checkpoint: Path) -> None:
        self._model, self._checkpoint, self._seed = model, checkpoint, recipe.seed
        encoded = {example: model.encode(example) for example in dict.fromkeys(examples)}
        size = recipe.batch_size
        self._batches = [
            [tokens for example in examples[start : start + size] for tokens in encoded[example]]
            for start in range(0, len(examples), size)
        ]
        self.steps, self.losses = len(self._batches), list[float]()
        self._learning_rate, self._rehearsed = recipe.learning_rate, list[Tokens]()
        # A sample of each weight tells another model that has come to bear the same name.
        samples = (weight.detach().flatten()[:16].bfloat16().tolist() for weight in model.network.parameters())
        self._base_hash = digest(list(samples))
        torch.manual_seed(recipe.seed)
        lora = peft.LoraConfig(
            task_type="CAUSAL_LM", r=recipe.rank, lora_alpha=2 * recipe.rank, target_modules="all-linear"
        )
        # The model stays in evaluation mode, since dropout would make a resumed run differ from an unbroken one.
        model.network = peft.get_peft_model(model.network, lora).eval()
        self._weights = [weight for weight in model.network.parameters() if weight.requires_grad]
        self._optimiser = torch.optim.AdamW(self._weights, weight_decay=0)
        if checkpoint.exists():
            self._restore()

    def train(self, checkpoint_every: float, report: Callable[[float], None]) -> None:
        """Do the steps that remain, and report each one's loss. An interruption saves a checkpoint as it passes."""
        saved_at, is_updating = time.monotonic(), False
        try:
            self._rehearsed = self._rehearsed or self._own_answers()
            for step in range(len(self.losses), self.steps):
                loss = self._compute_gradients(step)
                is_updating = True
                self._update(step)
                self.losses.append(loss)
                is_updating = False
                if time.monotonic() - saved_at >= checkpoint_every:
                    self._save_checkpoint()
                    saved_at = time.monotonic()
                report(loss)
        except KeyboardInterrupt:
            # Half an update is no state to go on from, so then the last checkpoint stands.
            if self.losses and not is_updating:
                self._save_checkpoint()
            raise
        except torch.OutOfMemoryError as error:
            raise StartupError("the device ran out of memory; try a smaller model, or shorter dialogues") from error

    def save_adapter(self, folder: Path) -> None:
        self._model.network.save_pretrained(folder, save_embedding_layers=False)

    def _own_answers(self) -> list[Tokens]:
        """Have the base model answer general prompts. The adapter has yet to be trained, so it changes nothing."""
        # The classifiers' examples with no label are neither notes nor personal requests.
        general = [row.text for row in read_examples(NOTES) if not row.labels and len(row.text) <= LONGEST_PROMPT]
        asked = Random(self._seed).sample(general, min(REHEARSALS * self.steps, MOST_PROMPTS))
        prompts = [self._model.prompt([{"role": "user", "content": text}]) for text in asked]
        answers = []
        for start in range(0, len(prompts), PROMPTS_AT_ONCE):
            answers += self._model.continuations(prompts[start : start + PROMPTS_AT_ONCE], REHEARSED_TOKENS)
        return [
            Tokens(prompt + answer, [False] * len(prompt) + [True] * len(answer))
            for prompt, answer in zip(prompts, answers, strict=True)
        ]

    def _compute_gradients(self, step: int) -> float:
        """Work out the gradients of one batch and its rehearsals, and return the batch's loss."""
        self._optimiser.zero_grad()
        batch, total = self._batches[step], 0.0
        learned = sum(sum(tokens.learned) for tokens in batch)
        at_once = max(1, TOKENS_AT_ONCE // max(len(tokens.ids) for tokens in batch))
        for start in range(0, len(batch), at_once):
            loss = functional.cross_entropy(*self._model.predict(batch[start : start + at_once]), reduction="sum")
            (loss / learned).backward()
            total += loss.item() / learned
        # On a general prompt, the adapter is to predict what the base model does.
        rehearsed = self._rehearsed[step * REHEARSALS % len(self._rehearsed) :][:REHEARSALS]
        with torch.no_grad(), self._model.network.disable_adapter():
            chances = self._model.predict(rehearsed)[0].softmax(dim=-1)
        functional.cross_entropy(self._model.predict(rehearsed)[0], chances).backward()
        if not torch.nn.utils.clip_grad_norm_(self._weights, 1.0).isfinite():
            raise StartupError("the training has diverged; try a lower --learning-rate")
        return total

    def _update(self, step: int) -> None:
        share = min((step + 1) / (WARM_UP * self.steps), 1 - step / self.steps)
        for group in self._optimiser.param_groups:
            group["lr"] = share * self._learning_rate
        self._optimiser.step()

    def _save_checkpoint(self) -> None:
        state = {
            "base_hash": self._base_hash,
            "adapter": peft.get_peft_model_state_dict(self._model.network, save_embedding_layers=False),
            "optimiser": self._optimiser.state_dict(),
            "losses": self.losses,
            "rehearsed": [(tokens.ids, tokens.learned) for tokens in self._rehearsed],
        }
        draft = self._checkpoint.with_suffix(".draft")
        with draft.open("wb") as file:
            torch.save(state, file)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self._checkpoint)

    def _restore(self) -> None:
        advice = f"delete {self._checkpoint} to start again"
        try:
            state = torch.load(self._checkpoint, map_location="cpu", weights_only=True)
        except Exception as error:
            raise StartupError(f"the checkpoint cannot be read ({one_line(error)[:100]}); {advice}") from error
        if state["base_hash"] != self._base_hash:
            raise StartupError(f"the weights of {self._model.name} have changed since the checkpoint; {advice}")
        peft.set_peft_model_state_dict(self._model.network, state["adapter"])
        self._optimiser.load_state_dict(state["optimiser"])
        self.losses = state["losses"]
        self._rehearsed = [Tokens(ids, learned) for ids, learned in state["rehearsed"]]
