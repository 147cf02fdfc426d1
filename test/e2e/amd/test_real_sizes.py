"""Single layers with the sizes of real models, as AMD code in the simulator, against the CPU."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from models.families import FAMILY_MODELS
from support.harness import SMALL_CHUNKS, Case, choose
from support.logits import check_all_entries


def resized(name, base, **sizes):
    return replace(FAMILY_MODELS[base], **{"name": name, "kind": "Q8_0", "kinds": {}} | sizes)


# Each model comes with the number of positions to run. To bound the simulator's time, a model has
# either real heads and numbers of experts but a small width, or a real width and few positions.
REAL_SIZES = {
    model.name: (model, positions)
    for model, positions in [
        (resized(
            "deepseek-heads", "deepseek4", layers=1, ratios=(4,), hash_layers=0, width=128,
            heads=64, head_size=512, rotary=64, query_rank=32, output_rank=32, output_groups=8,
            index_heads=64, index_head_size=128, index_top=8, experts=256, experts_used=6,
            expert_width=32,
        ), 48),
        (resized(
            "deepseek-widths", "deepseek4", layers=1, ratios=(0,), width=4096, heads=2,
            head_size=64, query_rank=1024, output_rank=1024, output_groups=2, experts=3,
            experts_used=2, expert_width=2048,
            kinds={
                "blk.0.ffn_gate_exps": "IQ2_XXS", "blk.0.ffn_up_exps": "IQ2_XXS",
                "blk.0.ffn_down_exps": "Q2_K",
            },
        ), 10),
        # At this width, several waves share a norm's sum of squares, so the order in which they add
        # matters.
        (resized(
            "qwen-heads", "qwen35moe", draft_layer=False, width=512, heads=8, kv_heads=1,
            head_size=256, rope_sections=(11, 11, 10), key_heads=2, value_heads=4, state_size=128,
            experts=512, experts_used=10, expert_width=32, ffn=32,
            kinds={f"blk.{i}.ffn_gate_inp{x}": "Q8_0" for i in (0, 1) for x in ("", "_shexp")},
        ), 75),
    ]
}  # fmt: skip


@pytest.mark.full
@pytest.mark.parametrize(
    ("name", "target", "precision"),
    [
        ("deepseek-heads", "gfx1201", "fast"),
        ("deepseek-widths", "gfx942", "fast"),
        ("qwen-heads", "gfx906", "fast"),
    ],
)
def test_a_layer_of_another_family(workspace, simulate, name, target, precision):
    case = workspace.case_from_the_cpu(*REAL_SIZES[name])
    flags = (*SMALL_CHUNKS, "--toolchain", "clang")
    artifact = workspace.compile(case.path, *flags, precision=precision, device=target)
    simulate(target)
    check_all_entries(workspace, artifact, case, precision)


@dataclass
class Layer:
    """One layer with the sizes of a real model's, for which the compiler picks other tiles."""

    width: int
    ffn: int
    heads: int
    kv_heads: int
    head_size: int
    positions: int
    kind: str
    finer_kind: str  # the format of the matrices to which a mixed quantization gives more bits

    def shape(self):
        vocabulary, width = 512, self.width
        queries, keys = self.heads * self.head_size, self.kv_heads * self.head_size
        counts = {
            "block_count": 1,
            "context_length": 4096,
            "embedding_length": width,
            "feed_forward_length": self.ffn,
            "attention.head_count": self.heads,
            "attention.head_count_kv": self.kv_heads,
            "attention.key_length": self.head_size,
            "attention.value_length": self.head_size,
        }
        tensors = {
            "token_embd": (self.kind, [width, vocabulary]),
            "blk.0.attn_norm": ("F32", [width]),
            "blk.0.attn_q": (self.kind, [width, queries]),
            "blk.0.attn_k": (self.kind, [width, keys]),
            "blk.0.attn_v": (self.finer_kind, [width, keys]),
            "blk.0.attn_output": (self.kind, [queries, width]),
            "blk.0.ffn_norm": ("F32", [width]),
            "blk.0.ffn_gate": (self.kind, [width, self.ffn]),
            "blk.0.ffn_up": (self.kind, [width, self.ffn]),
            "blk.0.ffn_down": (self.finer_kind, [self.ffn, width]),
            "output_norm": ("F32", [width]),
            "output": (self.finer_kind, [width, vocabulary]),
        }
        return {
            "vocab_size": vocabulary,
            "metadata": {
                "general.architecture": ["string", "llama"],
                "llama.attention.layer_norm_rms_epsilon": ["f32", 1e-5],
                **{f"llama.{key}": ["u32", count] for key, count in counts.items()},
            },
            "tensors": [[f"{name}.weight", *tensor] for name, tensor in tensors.items()],
        }


# A real width is too slow to simulate for many positions, so narrow layers test long attention.
LAYERS = {
    "llama-8b": Layer(4096, 14336, 32, 8, 128, positions=10, kind="Q4_K", finer_kind="Q6_K"),
    "heads-of-128": Layer(256, 256, 8, 2, 128, positions=300, kind="F16", finer_kind="F16"),
    "heads-of-256": Layer(256, 256, 4, 1, 256, positions=300, kind="F16", finer_kind="F16"),
    # Waves do not divide these heads evenly, nor their group a tile. A small GPU has two splits for
    # each cache head, so their length changes within a step, at position 128.
    "odd-heads": Layer(64, 64, 24, 8, 48, positions=140, kind="F16", finer_kind="F16"),
}


@pytest.mark.parametrize(
    ("name", "target", "precision"),
    choose(
        [
            ("llama-8b", "gfx1151", "fast"),
            ("heads-of-128", "gfx942", "fast"),
            ("heads-of-256", "gfx1031", "exact"),
            ("odd-heads", "gfx1152", "fast"),
        ],
        [("heads-of-128", "gfx942", "fast"), ("odd-heads", "gfx1152", "fast")],
    ),
)
def test_a_layer_of_llama(workspace, simulate, name, target, precision):
    layer = LAYERS[name]
    model = workspace.synthesize(name, layer.shape())
    tokens = np.random.default_rng(0).integers(0, 512, layer.positions).tolist()
    reference = workspace.logits(workspace.compile(model, precision="exact", device="cpu"), tokens)
    case = Case(model, tokens, reference, quantized=layer.kind != "F16")
    artifact = workspace.compile(model, "--toolchain", "clang", precision=precision, device=target)
    simulate(target)
    # Steps of 7 rows straddle the ends of attention's splits.
    check_all_entries(workspace, artifact, case, precision, rows=7)
