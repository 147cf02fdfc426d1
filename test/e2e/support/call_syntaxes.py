"""How each family of models writes a tool call and its reasoning."""

from dataclasses import dataclass

DSML = "\uff5cDSML\uff5c"
THINK = ("<think>", "</think>")


@dataclass
class Syntax:
    signs: str  # the words by which the server recognizes a template of this syntax
    call: str  # a call of the tool NAME, with the number VALUE as its argument n
    reasoning: tuple[str, str] | None = THINK  # the tags around reasoning, if it has any

    @property
    def template(self):
        """The shortest template that the server takes for one of this syntax."""
        return (
            f"{{# {self.signs} {self.reasoning} #}}{{{{ (tools or []) | length }}}}"
            "{% for m in messages %}{{ m.content }}{{ m.tool_calls }}{% endfor %}"
        )

    def write(self, name="set", value=1):
        return self.call.replace("NAME", name).replace("VALUE", str(value))


OBJECT = '{"name": "NAME", "arguments": {"n": VALUE}}'
MISTRAL_THINK = ("[THINK]", "[/THINK]")
SYNTAXES = {
    "deepseek": Syntax(
        DSML,
        f'<{DSML}tool_calls>\n<{DSML}invoke name="NAME">\n<{DSML}parameter name="n" '
        f'string="false">VALUE</{DSML}parameter>\n</{DSML}invoke>\n</{DSML}tool_calls>',
    ),
    "gemma": Syntax(
        "<|tool_call>",
        "<|tool_call>call:NAME{n:VALUE}<tool_call|>",
        ("<|channel>thought", "<channel|>"),
    ),
    "hermes": Syntax("<tool_call>", f"<tool_call>\n{OBJECT}\n</tool_call>"),
    "llama": Syntax("ipython", OBJECT.replace("arguments", "parameters"), None),
    "mistral": Syntax("[TOOL_CALLS] [ARGS]", '[TOOL_CALLS]NAME[ARGS]{"n": VALUE}', MISTRAL_THINK),
    "mistral-ids": Syntax(
        "[TOOL_CALLS] [CALL_ID]", '[TOOL_CALLS]NAME[CALL_ID]abcDEF123[ARGS]{"n": VALUE}', None
    ),
    "mistral-nemo": Syntax("[TOOL_CALLS]", f"[TOOL_CALLS][{OBJECT}]", None),
    "qwen": Syntax(
        "<tool_call> <function=",
        "<tool_call>\n<function=NAME>\n<parameter=n>\nVALUE\n</parameter>\n</function>\n</tool_call>",
    ),
}
