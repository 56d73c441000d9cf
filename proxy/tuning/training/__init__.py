"""This is the only package that imports PyTorch, Transformers and PEFT."""

import os

# The hub's client reads this when it is first imported.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
# Transformers would ask a service of the hub to convert a model that has no safetensors.
os.environ["DISABLE_SAFETENSORS_CONVERSION"] = "1"
