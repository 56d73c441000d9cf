"""`memoproxy classifiers` fits the classifiers for the embedder, and says how good they are."""

from typing import Any

import click

from proxy.cli import options
from proxy.cli.base import Command
from proxy.errors import require_extra


@click.command("classifiers", cls=Command)
@options.config
@click.option("--ship", is_flag=True, help="Write the weights into the package, after a change to its examples.")
@click.option("--no-report", is_flag=True, help="Only fit. The report takes eleven more fits.")
def command(ship: bool, no_report: bool, **flags: Any) -> None:
    """Fit the classifiers for the embedder, and report their precision and recall."""
    require_extra("memoproxy classifiers", "fitting", "scipy")
    from cache_policies.text.classifiers import SHIPPED, THRESHOLDS, weights_file
    from cache_policies.text.classifiers.examples import INTENTS, NOTES, read_examples, texts_of
    from cache_policies.text.classifiers.fitting import evaluate, fit
    from proxy.backends.embedders import load_embedder, many_at_once
    from proxy.upstreams.litellm import LiteLlmUpstream

    settings = options.settings_of(flags)
    named, router = settings.embedder, LiteLlmUpstream(settings) if settings.model_list else None
    embedder = load_embedder(named.model, named.cache_dir, router, named.provider, named.threads)
    embed_all = many_at_once(embedder, lambda texts: [embedder.embed(text) for text in texts])
    notes, intents = read_examples(NOTES), read_examples(INTENTS)
    texts = texts_of(*notes, *intents)
    vectors = dict(zip(texts, embed_all(texts), strict=True))
    file = weights_file(SHIPPED if ship else named.classifiers_dir, embedder)
    fit(notes, intents, vectors).save(file)
    print(f"Fitted on {len(notes) + len(intents):,} model-labelled examples, and saved as {file}")
    if not no_report:
        print(f"\n{'Kept apart by':<15}{'Label':<15}{'Examples':>9}{'Precision':>11}{'Recall':>8}")
        for score in evaluate(notes, intents, vectors, THRESHOLDS):
            print(
                f"{score.kept_apart:<15}{score.label:<15}{score.examples:>9}{score.precision:>11.3f}{score.recall:>8.3f}"
            )
