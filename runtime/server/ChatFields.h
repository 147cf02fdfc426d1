// The parts of a conversation that the APIs spell alike, or nearly so.
#pragma once

#include "runtime/server/Service.h"

namespace ds4 {

/// Of a string, or of a list of parts, which become lines. Images and the like are refused.
std::string readContent(const Json &content);
/// Adds a line to `text`, unless `line` is empty.
void appendLine(std::string &text, std::string_view line);

void addMessage(ChatRequest &request, std::string_view role, std::string_view content);
void addToolResult(ChatRequest &request, std::string_view id, const Json &content);
/// To an assistant's message. `arguments` are an object, or the JSON text of one.
void addCall(Json &message, std::string_view id, std::string_view name, const Json &arguments);

void addTool(ChatRequest &request, const std::string &name, std::string_view description,
             const Json &parameters);
/// `tool_choice` and `parallel_tool_calls`. The tools are in the request already.
void readToolChoice(const Json &body, ChatRequest &request);
/// The schema that a `response_format` or its like asks for, or null.
Json readSchema(const Json &format);

/// Reads the switches for reasoning and the template's variables, and checks the whole request.
/// `reasonsUsually` holds if neither the request nor the server's flags say.
void finishChatRequest(const Json &body, const ServiceOptions &options, bool reasonsUsually,
                       ChatRequest &request);

} // namespace ds4
