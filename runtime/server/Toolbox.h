// The tools that a request declares, which of them the model is offered, and `tool_choice`.
#pragma once

#include "runtime/text/chat/ChatRequest.h"

#include <map>

namespace ds4 {

/// The type and name by which a client knows a tool. The model sees every tool as a plain function.
struct ToolAlias {
  /// The tool's type in OpenAI's APIs: function, custom, shell and so on.
  std::string type = "function";
  std::string toolNamespace;
  std::string name;
};
/// The aliases, keyed by the names that the model sees.
using ToolAliases = std::map<std::string, ToolAlias, std::less<>>;

/// Returns the name that the model sees for a tool in a namespace.
std::string qualifiedName(std::string_view toolNamespace, std::string_view name);

/// A tool that the client runs.
struct Tool {
  ToolAlias alias;
  std::string description;
  Json parameters;
  bool isStrict = false;
  /// Whether the tool is hidden from the model until the conversation loads it.
  bool isDeferred = false;

  /// Reads the members of a tool's declaration that have the same names in all the APIs.
  void readCommonFields(const Json &declaration);
};

/// A custom tool takes free text, which the model writes as the argument `input`.
Tool readCustomTool(const Json &declaration);
/// Returns the free text from the arguments that the model wrote for a custom tool.
std::string customInputOf(std::string argumentsText);
/// Returns as much of that text as the start of the arguments shows.
std::string startOfCustomInput(std::string_view argumentsStart);

class Toolbox {
public:
  /// Replaces an earlier tool of the same name.
  void add(Tool tool);
  /// Adds a tool that the conversation brings, and loads it unless it is offered already.
  void addLoaded(Tool tool);
  /// Records a hosted tool, which only an API provider can run. The model is never offered it.
  void addHosted(std::string_view type, std::string_view name);

  // These apply changes made during a conversation. Names that were not declared are ignored.
  void loadIfDeferred(std::string_view name);
  void setOffered(std::string_view name, bool isOffered);
  void setNamespaceOffered(std::string_view toolNamespace, bool isOffered);
  void withdrawAll();
  /// Returns the names of the tools that were loaded since the last call of this function.
  std::vector<std::string> takeLoaded() { return std::exchange(newlyLoaded, {}); }

  ToolAliases aliases() const;
  /// Reads `tool_choice` and `parallel_tool_calls`, and moves the offered tools into the request.
  void finish(const Json &body, ChatRequest &request);

private:
  /// A `Loaded` tool is offered too, but only from some point in the conversation.
  enum class State : uint8_t { Offered, Loaded, Deferred, Withdrawn };
  struct Entry {
    Tool tool;
    State state = State::Deferred;

    bool isCallable() const { return state == State::Offered || state == State::Loaded; }
  };

  Entry &define(Tool tool);
  void offer(Entry &entry);
  void countGroupChange();
  /// Returns the name of the tool that a part of `tool_choice` refers to, or nothing if it is
  /// hosted.
  std::optional<std::string> resolveChoice(const Json &reference);
  void readAllowedTools(const Json &allowed, ChatRequest &request);
  void readChoice(const Json &choice, ChatRequest &request);
  void checkHosted(const ChatRequest &request, bool hasOwnTools) const;

  std::vector<Entry> entries;
  std::map<std::string, size_t, std::less<>> indexOf;
  /// The types of the hosted tools, by their names.
  std::map<std::string, std::string, std::less<>> hosted;
  std::vector<std::string> newlyLoaded;
  bool hasHostedSearch = false;
  int groupChanges = 0;
};

} // namespace ds4
