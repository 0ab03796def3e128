"""Switches off what our dependencies would report to their makers. Call it before any of them is imported."""

import os

_OFF = {
    "ORT_DISABLE_TELEMETRY": "1",  # onnxruntime: a device id, and events about each model that it loads
    "HF_HUB_DISABLE_TELEMETRY": "1",  # huggingface_hub: details of the machine in each request
    "HF_XET_TELEMETRY_ENABLED": "0",  # hf_xet, through which it downloads: reports on each transfer
}


def switch_off() -> None:
    os.environ.update(_OFF)
