"""The list of a server's models comes from a folder and a preset file, as in llama-server."""

import pytest

from models.chat_models import chat_artifact, chat_model, write_chat_model
from support.gateways import Gateway, link_models, write_preset
from support.harness import refusal
from support.serving import COMPLETIONS, wait_for

CLEAN = """\
version = 1
[*]
c = 2048
n-predict = 3
ignore-eos = true
[first]
model = {model}
alias = één, uno
LLAMA_ARG_CTX_SIZE = 1024
load-on-startup = true
[second one]
m = {model}
n = 2
chat-template-kwargs = {{"note": "a # and a ;"}}
ngl = 99
"""
ODD = """\
; A comment.
  version=1\t

[ * ]   # For all.
\tc=512
c\t=\t2048;The last one wins.
n-predict   =3 # Few.
ignore-eos = true
# [third]
 [first];x
model = "{model}"
alias =één ,  uno,
  LLAMA_ARG_CTX_SIZE = 1024\u00a0
load-on-startup = 1


[second one]
m = {model}   ; The same file.
n= 2
chat-template-kwargs = {{"note": "a # and a ;"}} ; Quoted.
ngl = 99"""
FORMS = {
    "clean": lambda model: CLEAN.format(model=model).encode(),
    "odd": lambda model: ODD.format(model=model).encode(),
    "notepad": lambda model: CLEAN.format(model=model).replace("\n", "\r\n").encode("utf-8-sig"),
    "powershell": lambda model: ODD.format(model=model).replace("\n", "\r\n").encode("utf-16"),
    "big-endian": lambda model: ("\ufeff" + CLEAN.format(model=model)).encode("utf-16-be"),
    "old-mac": lambda model: CLEAN.format(model=model).replace("\n", "\r").encode(),
}


@pytest.fixture
def artifact(workspace):
    return chat_artifact(workspace, "small")


def reply_length(server, model):
    return server.request(COMPLETIONS, {"prompt": "a", "model": model})["usage"][
        "completion_tokens"
    ]


@pytest.mark.parametrize("form", FORMS)
def test_a_preset_gives_the_same_models_however_it_is_saved(artifact, tmp_path, form):
    preset = tmp_path / "models.ini"
    preset.write_bytes(FORMS[form](artifact))
    with Gateway("--models-preset", preset) as server:
        wait_for(lambda: server.loaded() == {"first"})
        assert [reply_length(server, name) for name in ("e\u0301én", "second one")] == [3, 2]
        listed = [(m["id"], m["aliases"], m["context_length"]) for m in server.models().values()]
        assert listed == [("first", ["uno", "één"], 1024), ("second one", [], 2048)]
        assert "warning" not in server.log


def test_the_command_line_beats_a_section_which_beats_the_rest(artifact, tmp_path, monkeypatch):
    monkeypatch.setenv("LLAMA_ARG_N_PREDICT", "5")
    monkeypatch.setenv("LLAMA_ARG_IGNORE_EOS", "1")
    text = "[*]\ndevice = gfx906\nc = 300\n[own]\ndevice = cpu\nn = 2\nc = 400\n[plain]\ndev = cpu"
    folder = link_models(tmp_path / "models", own=artifact, plain=artifact, rest=artifact)
    preset = write_preset(tmp_path, text)
    with Gateway("--models-dir", folder, "--models-preset", preset, "-c", 256) as server:
        assert [reply_length(server, name) for name in ("own", "plain")] == [2, 5]
        assert {model["context_length"] for model in server.models().values()} == {256}
        message = server.refusal(COMPLETIONS, {"prompt": "a", "model": "rest"}, 500)
        assert "no plan for gfx906" in message


def test_the_model_of_the_command_line_is_the_default(artifact, tmp_path):
    folder = link_models(tmp_path / "models", another=artifact)
    with Gateway(artifact, "-a", "main", "--models-dir", folder) as server:
        assert server.complete("a", model="claude-opus-4")["model"] == "main"
        assert server.complete("a", model="another")["model"] == "another"
        assert server.models()["another"]["aliases"] == []


def test_the_layout_of_a_folder(workspace, artifact, tmp_path):
    names = """one.gguf one.ds4bin two.ds4bin mmproj-F16.gguf mtp-one.gguf notes.txt .hidden.gguf
        flat-00001-of-00002.gguf flat-00002-of-00002.gguf empty/README.md
        vision/mmproj-F16.gguf vision/weights-Q8_0.gguf quants/a-Q4_0.gguf quants/a-Q8_0.gguf
        big/big-00002-of-00002.gguf big/big-00001-of-00002.gguf
        hub/config.json hub/model.safetensors"""
    for name in names.split():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    with Gateway("--models-dir", tmp_path, "--device", "cpu") as server:
        expected = "big flat hub one one.ds4bin quants quants/a-Q8_0 two vision"
        assert list(server.models()) == expected.split()
        # The files are empty, so each error names the file that stands for the model.
        for name, file in {"big": "big-00001-of", "vision": "weights-Q8_0"}.items():
            assert file in server.refusal(COMPLETIONS, {"prompt": "a", "model": name}, 500)


@pytest.mark.full
def test_shards_are_compiled_on_first_use(workspace, tmp_path):
    (tmp_path / "parts").mkdir()
    write_chat_model("small", tmp_path / "parts/model.gguf", split_max_tensors=4)
    assert len(list((tmp_path / "parts").iterdir())) > 1
    link_models(tmp_path, whole=chat_model(workspace, "small"))
    with Gateway("--models-dir", tmp_path, "--device", "cpu", "-ub", 32) as server:
        whole, parts = (server.complete("Once", model=name) for name in ("whole", "parts"))
    assert whole["choices"] == parts["choices"]


def test_reloading_the_list(artifact, tmp_path):
    def write(*sections):
        text = f"[*]\nmodel = {artifact}\nignore-eos = on\nn = 1\n" + "\n".join(sections)
        return write_preset(tmp_path, text)

    with Gateway("--models-preset", write("[kept]", "[changed]", "[gone]")) as server:
        assert [reply_length(server, name) for name in server.models()] == [1, 1, 1]
        write("[kept]", "[changed]\nn = 2", "[new]")
        assert list(server.models("?reload=1")) == ["kept", "changed", "new"]
        assert reply_length(server, "changed") == 2
        wait_for(lambda: len(server.children()) == 2)
        assert server.log.count("[kept] loaded") == 1
        write("[broken")
        assert "line 5" in server.refusal("/models?reload=1", status=500)
        assert list(server.models()) == ["kept", "changed", "new"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[a\nmodel = x", "line 1: write a section's name"),
        ("[a]\n\nctx-size 4096", "line 3: write KEY = VALUE"),
        ("[a]\nmodel = x\ncontext-sise = 1", "line 3: the key 'context-sise'"),
        ("[a]\nmodel = x\nlora = y", "line 3: lora is not supported"),
        ("[a]\nmodel = x\nc = many", "[a]: --ctx"),
        ("[a]\nmodel = x\nload-on-startup = maybe", "write true or false"),
        ("[*]\napi-key = secret\n[a]\nmodel = x", "a preset cannot protect the server"),
        ("[a]\nmodel = x\n[b]\nmodel = x\nalias = a", "would name both 'a' and 'b'"),
        ("[*]\nmodel = x\nload-on-startup = on\n[a]\n[b]", "--models-max is 1"),
        ("; Nothing.", "there is no model to serve"),
        ("[a]\0", "binary data"),
    ],
)
def test_a_bad_preset_gets_one_error(tmp_path, text, cause):
    flags = ("--models-preset", write_preset(tmp_path, text), "--models-max", 1, "--port", 0)
    message = refusal("ds4-server", *flags)
    assert cause in message
    assert "secret" not in message


def test_a_missing_folder_or_preset_is_named(tmp_path):
    for flag in ("--models-dir", "--models-preset"):
        assert "absent" in refusal("ds4-server", flag, tmp_path / "absent", "--port", 0)
