"""A server whose template puts every field it gets in the prompt, and helpers to ask each API."""

import json

from models.chat_models import chat_artifact, say, template_flags
from support.serving import CHAT, COMPLETIONS, MESSAGES, RESPONSES, Server

TEMPLATE = """\
{%- if tools %}<|im_start|>tools
{% for tool in tools %}{{ tool.function | tojson }}{% endfor %}<|im_end|>{% endif %}
{%- for m in messages %}<|im_start|>{{ m.role }}{{ m.name }}{{ m.tool_call_id }}
{% if m.reasoning_content %}<think>{{ m.reasoning_content }}</think>{% endif %}{{ m.content }}
{%- for c in m.tool_calls or [] %}{{ c.id }}<tool_call>
{"name": "{{ c.function.name }}", "arguments": {{ c.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>{% endfor %}
{%- if add_generation_prompt %}<|im_start|>assistant{{ reasoning_effort }}
{{ '<think>\\n' if enable_thinking else '<think></think>' }}{% endif %}"""
CONTEXT = 2048
QUESTION = say("user", "Go.")
# The description of a tool without parameters, where the conversation loads it.
LOADED = (
    'You can now call this tool too: {{"name":"{}","description":"",'
    '"parameters":{{"type":"object","properties":{{}}}}}}'
)
OFF = {"enable_thinking": False}
# The smallest request of each API.
USUAL = {
    CHAT: {"messages": [QUESTION]},
    COMPLETIONS: {"prompt": "Go."},
    MESSAGES: {"messages": [QUESTION]},
    RESPONSES: {"input": [QUESTION]},
}


def field_server(workspace, *flags):
    flags = ("--ctx", CONTEXT, *template_flags(workspace, TEMPLATE), *flags)
    return Server("-m", chat_artifact(workspace, "small"), *flags)


def ask(server, path, **fields):
    return server.request(path, USUAL[path] | fields)


def answer(server, path, **fields):
    """Returns the text of a short reply, with a fixed seed unless the fields give another."""
    reply = ask(server, path, **{"max_tokens": 24, "seed": 1, **OFF, **fields})
    if path == MESSAGES:
        return "".join(block.get("text", "") for block in reply["content"])
    if path == RESPONSES:
        messages = [item for item in reply["output"] if item["type"] == "message"]
        return "".join(item["content"][0]["text"] for item in messages)
    choice = reply["choices"][0]
    return choice["text"] if path == COMPLETIONS else choice["message"]["content"]


def prompt_tokens(reply):
    usage = reply.get("usage", reply)
    fed = usage.get("prompt_tokens", usage.get("input_tokens"))
    return fed + usage.get("cache_read_input_tokens", 0)


def size(server, path, **fields):
    """Returns the number of tokens in the request's prompt."""
    return prompt_tokens(ask(server, path, **{"max_tokens": 0, **OFF, **fields}))


def tokens_in(server, text):
    return len(server.request("/tokenize", {"content": text})["tokens"])


def prompt(server, messages, **fields):
    return server.request("/apply-template", {"messages": messages, **OFF, **fields})["prompt"]


def written(*calls):
    """Returns fields that make the model write these calls. Arguments may be JSON text."""
    texts = [(name, text if isinstance(text, str) else json.dumps(text)) for name, text in calls]
    form = '<tool_call>\n{{"name": "{}", "arguments": {}}}\n</tool_call>'
    return {"guided_choice": ["\n".join(form.format(*each) for each in texts)], **OFF}


def declared(path, name, schema=None, **fields):
    """Returns the declaration of a function, in the form of the API at `path`."""
    if path == MESSAGES:
        return {"name": name, "input_schema": schema or {}, **fields}
    function = {"name": name, "parameters": schema or {}, **fields}
    return {"type": "function"} | ({"function": function} if path == CHAT else function)


def calls_in(reply):
    if "choices" in reply:
        found = [call["function"] for call in reply["choices"][0]["message"].get("tool_calls", [])]
    elif "output" in reply:
        found = [item for item in reply["output"] if item["type"] == "function_call"]
    else:
        return [(b["name"], b["input"]) for b in reply["content"] if b["type"] == "tool_use"]
    return [(call["name"], json.loads(call["arguments"])) for call in found]
