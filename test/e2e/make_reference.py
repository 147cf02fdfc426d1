"""Writes test/data/reference: the logits that transformers gives for each tiny model, in F32.

Needs torch, transformers and scripts/requirements.txt:

    PYTHONPATH=scripts python3 test/e2e/make_reference.py
"""

import tempfile
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModelForCausalLM

from model_files import write_hugging_face
from tiny_models import MODELS, REFERENCES


def main():
    for model in MODELS.values():
        with tempfile.TemporaryDirectory() as temporary, torch.no_grad():
            folder = Path(temporary, model.name)
            write_hugging_face(model, folder)
            network, problems = AutoModelForCausalLM.from_pretrained(
                folder, dtype=torch.float32, attn_implementation="eager", output_loading_info=True
            )
            assert not any(problems.values()), problems
            logits = network(torch.tensor([model.tokens])).logits[0].numpy()
        np.savez(REFERENCES / f"{model.name}.npz", logits=logits, checksum=model.checksum)


if __name__ == "__main__":
    main()
