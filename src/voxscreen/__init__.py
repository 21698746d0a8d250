"""Screens clinical interviews for signs of depression, from the patient's speech."""

import os

# The libraries read these once, when they are imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
# PyTorch's idle threads spin, which on shared cores can make it three times slower. This costs a few percent elsewhere.
os.environ.setdefault("GOMP_SPINCOUNT", "3000")
