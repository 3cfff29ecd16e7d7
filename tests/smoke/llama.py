"""A small real model behind llama.cpp's OpenAI-compatible server."""

import shutil
from pathlib import Path

import pytest

from tests.tasks.mcp.installs import from_pypi, installed

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def server_program():
    if found := shutil.which("llama-server"):
        return found
    if not shutil.which("micromamba"):
        pytest.skip("Put llama.cpp's llama-server on the PATH, or micromamba to install it.")
    create = ["micromamba", "create", "--yes", "--quiet", "--channel", "conda-forge", "--prefix"]
    return installed("llama", lambda to: [[*create, to, "llama.cpp=*=cpu*"]]) / "bin/llama-server"


def model_file():
    python = from_pypi("converter", "gguf", "safetensors", "huggingface-hub") / "bin/python"
    convert = [python, Path(__file__).with_name("convert.py"), MODEL]
    folder = installed("model", lambda to: [["mkdir", to], [*convert, to / "model.gguf"]])
    return folder / "model.gguf"
