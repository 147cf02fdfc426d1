"""/infill and `suffix` build the prompt that each family of code models was trained on."""

import pytest

from models.chat_models import (
    CONTEXT,
    CONTROL,
    NORMAL,
    PLAIN,
    VOCABULARY,
    Dialect,
    every_tag_artifact,
    write_chat_model,
)
from support.harness import SMALL_CHUNKS
from support.serving import COMPLETIONS, Server, text_of

INFILL = "/infill"
# Qwen's tokenizer.json does not mark these as special, so they are matched in any text.
QWEN = Dialect(
    PLAIN.template,
    tags=(
        "<|fim_prefix|>",
        "<|fim_middle|>",
        "<|fim_suffix|>",
        "<|fim_pad|>",
        "<|repo_name|>",
        "<|file_sep|>",
    ),
)
BEGIN, HOLE, END = (f"<\uff5cfim\u2581{name}\uff5c>" for name in ("begin", "hole", "end"))
GAP = {"input_prefix": "def f():\n", "prompt": "  re", "input_suffix": "\nf()", "n_predict": 0}
FILES = [{"filename": "a.py", "text": "A\n"}, {"text": "B\n"}]
SHORT = 256


def serve(workspace, name, *flags, **options):
    model = workspace.once(f"fim-{name}.gguf", lambda p: write_chat_model("small", p, **options))
    compiled = (*SMALL_CHUNKS, "--ctx", CONTEXT, "--parallel", 4)
    artifact = workspace.compile(model, *compiled, precision="exact", device="cpu")
    return Server("-m", artifact, *flags)


@pytest.fixture(scope="module")
def server(workspace):
    with serve(workspace, "qwen", "--ctx", SHORT, dialect=QWEN) as server:
        yield server


def test_the_prompt_for_a_repository(server):
    """The layout is the one that llama-server's README gives for such a model."""
    assert server.request(INFILL, GAP | {"input_extra": FILES})["prompt"] == (
        "<|repo_name|>myproject\n<|file_sep|>a.py\nA\n<|file_sep|>tmp\nB\n<|file_sep|>filename\n"
        "<|fim_prefix|>def f():\n  re<|fim_suffix|>\nf()<|fim_middle|>"
    )


def sentence_piece():
    """Returns the metadata of a vocabulary like Code Llama's, which puts a space before a text."""
    byte, space = 6, "\u2581"
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{value:02X}>" for value in range(256))]
    tokens += [space, *(f"{space}<{name}>" for name in ("PRE", "SUF", "MID", "EOT"))]
    tokens += [f"w{index}" for index in range(VOCABULARY - len(tokens))]
    values = {"model": "llama", "pre": None, "merges": None, "tokens": tokens}
    values |= {"scores": [0.0] * VOCABULARY, "bos_token_id": 1, "eos_token_id": 2}
    values["token_type"] = [2, CONTROL, CONTROL] + [byte] * 256 + [NORMAL] * (VOCABULARY - 259)
    return {f"tokenizer.ggml.{key}": value for key, value in values.items()}


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        (
            "deepseek",
            {"dialect": Dialect(PLAIN.template, controls=(HOLE, BEGIN, END))},
            f"{BEGIN}def f():\n  re{HOLE}\nf(){END}",
        ),
        (
            "codestral",
            {"dialect": Dialect(PLAIN.template, controls=("[PREFIX]", "[MIDDLE]", "[SUFFIX]"))},
            "[SUFFIX]\nf()[PREFIX]def f():\n  re",
        ),
        ("codellama", {"metadata": sentence_piece()}, "<s> <PRE> def f():\n  re <SUF>\nf() <MID>"),
    ],
)
def test_the_prompts_of_other_families(workspace, name, options, expected):
    with serve(workspace, name, **options) as server:
        assert server.request(INFILL, GAP)["prompt"] == expected


def test_a_flag_puts_the_suffix_first(workspace):
    with serve(workspace, "qwen", "--spm-infill", dialect=QWEN) as server:
        prompt = server.request(INFILL, GAP)["prompt"]
    assert prompt.endswith("<|fim_suffix|>\nf()<|fim_prefix|>def f():\n  re<|fim_middle|>")


def test_code_that_spells_a_special_token_stays_text(server):
    def tokens(text):
        body = GAP | {"input_suffix": text, "input_extra": [{"filename": text, "text": text}]}
        return server.request(INFILL, body)["tokens_evaluated"]

    for spelling in ("<|fim_middle|>", "<|file_sep|>", "<|im_end|>"):
        assert tokens(spelling) == tokens("x" * len(spelling))


@pytest.mark.parametrize("token", QWEN.tags)
def test_any_fim_token_ends_the_middle(server, token):
    reply = server.request(INFILL, GAP | {"n_predict": 9, "guided_choice": [f"turn{token}more"]})
    assert (reply["content"], reply["stop_type"]) == ("turn", "eos")


def test_what_does_not_fit_is_dropped_far_from_the_gap(server):
    files = [{"text": letter * 80} for letter in "XYZ"]
    reply = server.request(INFILL, GAP | {"input_extra": files})
    assert [letter in reply["prompt"] for letter in "XYZ"] == [False, True, True]
    assert reply["truncated"]

    long = {"input_prefix": "X" + "<" * 999, "input_suffix": ">" * 999 + "Y", "input_extra": FILES}
    reply = server.request(INFILL, GAP | long | {"n_predict": 20, "ignore_eos": True})
    # The headings and the three marks take 24 tokens and the reply 20, which leaves 159 + 53.
    middle = f"<|fim_prefix|>{'<' * 155}  re<|fim_suffix|>{'>' * 53}<|fim_middle|>"
    assert reply["prompt"] == f"<|repo_name|>myproject\n<|file_sep|>filename\n{middle}"
    assert (reply["truncated"], reply["tokens_predicted"]) == (True, 20)


def test_an_editors_requests(server):
    """llama.vim sends its other files ahead of time, and then the lines around the cursor."""
    files = {"input_extra": [{"filename": "b.py", "text": "b" * 99, "time": [1, 2]}], "id_slot": 0}
    ahead = {"input_prefix": "", "input_suffix": "", "prompt": "", "n_predict": 0, "samplers": []}
    assert server.request(INFILL, ahead | files | {"response_fields": [""]}) == {}
    fields = ["content", "timings/cache_n", "timings/predicted_per_token_ms", "tokens_cached"]
    body = GAP | files | {"n_predict": 8, "n_indent": 2, "t_max_predict_ms": 250}
    body |= {"samplers": ["top_k", "top_p", "infill"], "t_max_prompt_ms": 500}
    reply = server.request(INFILL, body | {"response_fields": fields})
    assert list(reply) == fields
    assert reply["timings/cache_n"] > 99
    assert server.request(INFILL, body)["generation_settings"]["min_p"] == 0.25


def test_a_suffix_in_openais_api(server):
    sampled = {"seed": 1, "temperature": 1, "logprobs": 1}
    filled = server.complete("a = ", suffix="\nb", **sampled)
    spelled = server.complete("<|fim_prefix|>a = <|fim_suffix|>\nb<|fim_middle|>", **sampled)
    assert filled["choices"] == spelled["choices"]
    assert text_of(filled) != text_of(server.complete("a = ", **sampled))
    assert "too long" in server.refusal(COMPLETIONS, {"prompt": "a", "suffix": "b" * SHORT})


def test_wrong_requests(server, workspace):
    for change, cause in [
        ({"input_prefix": None}, "'input_prefix'"),
        ({"input_suffix": 5}, "'input_suffix'"),
        ({"input_extra": [{"filename": "a"}]}, "'text'"),
        ({"input_extra": [{"filename": 1, "text": ""}]}, "'filename'"),
    ]:
        assert cause in server.refusal(INFILL, GAP | change)
    with Server("-m", every_tag_artifact(workspace)) as without:
        assert "no tokens for filling in" in without.refusal(INFILL, GAP, 501)
        assert "'suffix'" in without.refusal(COMPLETIONS, {"prompt": "a", "suffix": "b"})
