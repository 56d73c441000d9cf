"""Where answers come from: an OpenAI-compatible base URL, or LiteLLM's Router."""
