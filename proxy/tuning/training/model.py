"""Loads a chat model, writes conversations in its template, and runs it."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import peft
import torch
import transformers

from proxy.errors import StartupError, one_line
from proxy.tuning.examples import Example, as_messages

Messages = Sequence[Mapping[str, str]]


@dataclass(frozen=True)
class Tokens:
    """Holds the tokens of a text, and says of each whether the model is to predict it."""

    ids: list[int]
    learned: list[bool]


class ChatModel:
    """Holds a model from the hub or from a folder, on a GPU if there is one. None of the model's own code is run."""

    def __init__(self, name: str, adapter: Path | None = None) -> None:
        transformers.logging.set_verbosity_error()
        if not sys.stderr.isatty():
            transformers.logging.disable_progress_bar()
        self.name = name
        self.device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
        config = self._load(transformers.AutoConfig)
        self.context: int | None = getattr(config.get_text_config(), "max_position_embeddings", None)
        self.tokenizer = self._load(transformers.AutoTokenizer)
        if not self.tokenizer.chat_template:
            raise StartupError(f"{name} has no chat template; name a chat model, whose name often ends in -Instruct")
        halves = self.device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
        dtype = torch.bfloat16 if halves else torch.float32
        self.network = self._load(transformers.AutoModelForCausalLM, dtype=dtype).to(self.device)
        if adapter:
            self.network = peft.PeftModel.from_pretrained(self.network, adapter).merge_and_unload()

    def encode(self, example: Example) -> list[Tokens]:
        """Return an example's tokens, of which only those of its answers are learned.

        That is one sequence, unless the template writes an answer in another way once it is history.
        """
        sequences, messages = list[Tokens](), as_messages(example.turns)
        for position in (position for position, turn in enumerate(example.turns) if turn.is_learned):
            try:
                prompt, whole = self.prompt(messages[:position]), self._templated(messages[: position + 1], False)
            except jinja2.TemplateError as error:
                raise StartupError(f"{example.origin}: the model's template refuses it: {one_line(error)}") from error
            if self.context and len(whole) > self.context:
                raise StartupError(f"{example.origin}: it is longer than the model's {self.context} tokens; split it")
            pairs = enumerate(zip(prompt, whole, strict=False))
            start = next((at for at, (asked, said) in pairs if asked != said), len(prompt))
            goes_on = sequences and whole[:start][: len(sequences[-1].ids)] == sequences[-1].ids
            earlier = sequences.pop().learned if goes_on else []
            sequences.append(Tokens(whole, earlier + [at >= start for at in range(len(earlier), len(whole))]))
        return sequences

    def prompt(self, messages: Messages) -> list[int]:
        """Return the tokens after which the model writes its answer."""
        return self._templated(messages, True)

    def predict(self, batch: Sequence[Tokens]) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the model's logits for each learned token of a batch, and the tokens themselves."""
        width = max(len(tokens.ids) for tokens in batch)
        # The padding comes last, so no real token attends to it and it needs no mask.
        ids = torch.tensor([tokens.ids + [0] * (width - len(tokens.ids)) for tokens in batch], device=self.device)
        learned = torch.tensor([tokens.learned[1:] + [False] * (width - len(tokens.ids)) for tokens in batch])
        # Logits are large, so none are made for the opening that the whole batch only reads.
        kept = width - 1 - int(learned.any(dim=0).int().argmax())
        logits = self.network(input_ids=ids[:, :-1], logits_to_keep=kept, use_cache=False).logits
        wanted = learned[:, -kept:].to(self.device)
        return logits[:, -kept:][wanted].float(), ids[:, -kept:][wanted]

    def continuations(self, prompts: Sequence[list[int]], most_tokens: int) -> list[list[int]]:
        """Return the likeliest tokens after each prompt, up to and including the one that ends the answer."""
        ends = self.network.generation_config.eos_token_id
        ends = {*(ends if isinstance(ends, list) else [ends]), self.tokenizer.eos_token_id} - {None}
        width = max(map(len, prompts))
        ids = torch.tensor([[0] * (width - len(prompt)) + prompt for prompt in prompts], device=self.device)
        mask = torch.tensor([[0] * (width - len(prompt)) + [1] * len(prompt) for prompt in prompts], device=self.device)
        written = self.network.generate(
            input_ids=ids,
            attention_mask=mask,
            max_new_tokens=most_tokens,
            do_sample=False,
            eos_token_id=sorted(ends) or None,
            pad_token_id=0,
        )[:, width:].tolist()
        return [row[: next((at + 1 for at, token in enumerate(row) if token in ends), None)] for row in written]

    def replies(self, conversations: Sequence[Messages], most_tokens: int) -> list[str]:
        """Answer each conversation, without sampling."""
        written = self.continuations([self.prompt(messages) for messages in conversations], most_tokens)
        return [self.tokenizer.decode(tokens, skip_special_tokens=True).strip() for tokens in written]

    def loss(self, texts: Sequence[Tokens]) -> float:
        """Return the mean cross-entropy of the learned tokens, in nats."""
        with torch.no_grad():
            losses = [torch.nn.functional.cross_entropy(*self.predict([text]), reduction="none") for text in texts]
        return float(torch.cat(losses).mean())

    def _templated(self, messages: Messages, is_prompt: bool) -> list[int]:
        text = self.tokenizer.apply_chat_template(list(messages), tokenize=False, add_generation_prompt=is_prompt)
        return list(self.tokenizer.encode(text, add_special_tokens=False))

    def _load(self, loader: Any, **options: Any) -> Any:
        try:
            return loader.from_pretrained(self.name, trust_remote_code=False, **options)
        except Exception as error:
            # The libraries have many types of error for a model that is missing, gated or damaged.
            cause = one_line(error)
            if "trust_remote_code" in cause:
                cause = "it needs code of its own, which memoproxy never runs"
            hint = "--model takes a name on the Hugging Face hub, or a folder in Transformers' format"
            raise StartupError(f"cannot load the model {self.name} ({hint}): {cause}") from error
