"""Gives the price of a token, from the settings or from the list that comes with `genai-prices`."""

from contextlib import suppress
from typing import Any

from proxy.settings import Settings

Prices = dict[str, float]
"""This has the dollars for one token of each kind that `Tokens` counts."""

# A deployment may give its prices under LiteLLM's names.
DEPLOYMENT_FIELDS = {
    "input": "input_cost_per_token",
    "output": "output_cost_per_token",
    "cache_read": "cache_read_input_token_cost",
    "cache_write": "cache_creation_input_token_cost",
}


def price_of(model: str, settings: Settings) -> Prices | None:
    """Return a model's prices. The settings come first, and then a deployment's."""
    if own := settings.observability.prices.get(model):
        return _completed({side: dollars / 1e6 for side, dollars in own.model_dump(exclude_none=True).items()})
    if deployment := next((deployment for deployment in settings.model_list if deployment.model_name == model), None):
        for fields in (deployment.litellm_params, (deployment.model_extra or {}).get("model_info")):
            if given := _of_deployment(fields):
                return given
        model = deployment.litellm_params["model"]
    provider, _, name = model.partition("/")
    # The list finds most models' providers by their names, but not that of OpenAI's embedding models.
    candidates = [(name, provider)] if name else [(model, None), (model, "openai")]
    # A name with a tag, such as `deepseek-r1:8b`, is a local model's, and not that of the hosted one.
    if not name and ":" in model and not model.startswith("ft:"):
        return None
    return next(filter(None, (_listed(*candidate) for candidate in candidates)), None)


def _of_deployment(fields: Any) -> Prices | None:
    if not isinstance(fields, dict) or fields.get(DEPLOYMENT_FIELDS["input"]) is None:
        return None
    return _completed(
        {side: float(fields[name]) for side, name in DEPLOYMENT_FIELDS.items() if fields.get(name) is not None}
    )


def _completed(given: Prices) -> Prices:
    """Fill in what is not given. A token of the provider's prompt cache then costs as much as any other input."""
    return {"output": 0, "cache_read": given["input"], "cache_write": given["input"]} | given


def _listed(model: str, provider: str | None) -> Prices | None:
    """Look a model up in the list that is installed, which is never fetched anew."""
    # Its import takes a third of a second, which a start need not wait for.
    from genai_prices import Usage, calc_price

    one_of_each = {
        "input": Usage(input_tokens=1),
        "output": Usage(output_tokens=1),
        "cache_read": Usage(input_tokens=1, cache_read_tokens=1),
        "cache_write": Usage(input_tokens=1, cache_write_tokens=1),
    }
    with suppress(LookupError):
        return {
            side: float(calc_price(usage, model, provider_id=provider).total_price)
            for side, usage in one_of_each.items()
        }
    return None
