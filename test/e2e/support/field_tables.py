"""The official clients' request types, and which of their fields are refused or have no effect."""

from anthropic.types import message_count_tokens_params, message_create_params
from anthropic.types.beta import message_count_tokens_params as beta_count_tokens_params
from anthropic.types.beta import message_create_params as beta_create_params
from openai.types import completion_create_params
from openai.types.chat import completion_create_params as chat_create_params
from openai.types.responses import response_create_params

from support.serving import CHAT, COMPLETIONS, MESSAGES, RESPONSES

COUNT = "/v1/messages/count_tokens"
REQUEST_TYPES = [
    (CHAT, chat_create_params.CompletionCreateParamsStreaming),
    (COMPLETIONS, completion_create_params.CompletionCreateParamsStreaming),
    (RESPONSES, response_create_params.ResponseCreateParamsStreaming),
    (MESSAGES, message_create_params.MessageCreateParamsStreaming),
    (MESSAGES, beta_create_params.MessageCreateParamsStreaming),
    (COUNT, message_count_tokens_params.MessageCountTokensParams),
    (COUNT, beta_count_tokens_params.MessageCountTokensParams),
]


# These fields are refused, since they need a provider's machines, stored state, or more than text.
# request_types.py explains the patterns.
REFUSED_FIELDS = """
    ^best_of ^suffix ^functions ^function_call ^audio ^modalities ^moderation
    ^web_search_options ^background ^conversation ^previous_response_id ^compaction ^container
    ^mcp_servers ^resumption ^thread task_budget reasoning/mode experimental
    edits:compact_* input:item_reference allowed_callers *:shell/environment:container_*
"""
HOSTED_TOOLS = """
    file_search computer* browser_* web_search* web_fetch_* mcp mcp_toolset code_* clock wait_*
    programmatic_tool_calling image_generation video_read advisor_* tool_search_*
"""
REFUSED = REFUSED_FIELDS.split() + [
    f"(tools|definition|tool_choice):{tool}" for tool in HOSTED_TOOLS.split()
]

WHY_INERT = {
    "There is one model and no account, and nothing is stored.": """
        ^model ^user ^metadata ^store ^service_tier ^speed ^safety_identifier ^inference_geo ^betas
        ^billing_policy ^user_profile_id ^workspace_id ^access_programs ^storage_routing ^fallbacks
        ^fallback_credit_token ^background_options ^server_timeout_minutes ^diagnostics
    """,
    "These are hints for caches, speed and transport.": """
        cache_control prompt_cache_breakpoint ^prompt_cache_key ^prompt_cache_retention ^prediction
        prompt_cache_options/(mode|ttl|comparison_response_id) include_obfuscation
        eager_input_streaming async
    """,
    "These label an earlier item or a format.": """
        input:*/(id|status|phase|execution) caller toolset_name annotations citations
        content:output_text/logprobs (messages:function|input:function_call_output)/name(space)?
        acknowledged_safety_checks approval_request_id input:shell_call/environment block_binding
        input:shell_call_output/max_output_length content:compaction/signature
        messages:user/content:thinking (json_schema|format:*)/(name|strict)
    """,
    "These belong to what the model cannot read, or to tools that only a provider runs.": """
        (content|output):(image*|*_image|*audio|file|input_file|*screenshot|*video_reference)/*
        messages:assistant/audio/id ^image ^max_tool_calls input:mcp_(list|approval)_*
        input:reasoning_deadline encrypted_* content:(redacted_thinking|fallback|mcp_tool_listing)
        source:(base64|url|file)/* content:container_upload/* input:image_generation_call/result
        (tool|reference|remove):mcp*/*
    """,
    "The client acts on this itself.": "max_characters",
}
INERT = [pattern for patterns in WHY_INERT.values() for pattern in patterns.split()]

# Members to add to the smallest object of each type, which would otherwise be empty or ask for a
# tool that only a provider runs.
EXTRA_MEMBERS = {
    "tool_search": {"execution": "client"},
    "configuration_update": {"reasoning": {"effort": "low"}},
    "reasoning": {"summary": [{"type": "summary_text", "text": "Short."}]},
    "compaction": {"content": "a"},
    "system": {"content": "a"},
}
