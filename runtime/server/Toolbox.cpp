#include "runtime/server/Toolbox.h"

#include "runtime/server/Content.h"
#include "runtime/server/Fields.h"
#include "runtime/support/MemoryCharge.h"
#include "runtime/text/chat/calls/Scanner.h"

#include <algorithm>

namespace ds4 {

using ToolChoice = ChatRequest::ToolChoice;

/// Agents add these hosted (provider-run) tools by default and work without them, so they can be
/// left out. Any other hosted tool was requested by someone who expects its results.
static constexpr std::string_view kOptionalHostedTools[] = {"web_search", "image_generation",
                                                            "advisor", "tool_search"};
/// Changes to whole groups of tools are limited, because each one visits every tool.
static constexpr int kMaxGroupChanges = 1024;

std::string qualifiedName(std::string_view toolNamespace, std::string_view name) {
  // OpenAI's "functions" is the namespace of the tools that have none.
  if (toolNamespace.empty() || toolNamespace == "functions" || name.empty())
    return std::string(name);
  return fmt::format("{}__{}", toolNamespace, name);
}

void Tool::readCommonFields(const Json &declaration) {
  if (std::string name = stringField(declaration, "name"); !name.empty())
    alias.name = std::move(name);
  appendLine(description, stringField(declaration, "description"));
  for (const Json &example : arrayField(declaration, "input_examples"))
    appendLine(description, "Example arguments: " + dumpJson(example));
  if (const Json &schema = objectField(declaration, "output_schema"); !schema.empty())
    appendLine(description, "The result follows this schema: " + dumpJson(schema));
  isStrict = isStrict || flagField(declaration, "strict").value_or(false);
  isDeferred = flagField(declaration, "defer_loading").value_or(false);
  const Json &callers = arrayField(declaration, "allowed_callers");
  if (!callers.empty() && std::find(callers.begin(), callers.end(), "direct") == callers.end())
    refuse("'allowed_callers' of the tool '{:.80}' leaves it to code that only a provider can run; "
           "add 'direct'",
           alias.name);
}

Tool readCustomTool(const Json &declaration) {
  Tool tool = {.alias = {.type = "custom"}};
  tool.readCommonFields(declaration);
  const Json &format = objectField(declaration, "format");
  const Json &grammar = format.contains("grammar") ? format["grammar"] : format;
  Json input = {{"type", "string"}};
  std::string definition = stringField(grammar, "definition");
  if (textOf(grammar, "syntax") == "regex") {
    input["pattern"] = fmt::format("^(?:{})$", definition);
    tool.isStrict = true;
  } else if (!definition.empty()) {
    appendLine(tool.description, "The input follows this grammar:\n" + definition);
  }
  tool.parameters = {{"type", "object"},
                     {"properties", {{"input", std::move(input)}}},
                     {"required", Json::array({"input"})}};
  return tool;
}

std::string customInputOf(std::string argumentsText) {
  Json arguments = parseJson(argumentsText).value_or(Json());
  // A model may give its one argument another name. If no string is found, the client gets the
  // whole text of the arguments.
  const Json &input = arguments.size() == 1 ? arguments.front() : memberOf(arguments, "input");
  return input.is_string() ? input.get<std::string>() : std::move(argumentsText);
}

std::string startOfCustomInput(std::string_view argumentsStart) {
  Scanner scanner(argumentsStart, Ending::NotYet);
  scanner.expect(R"({"input":)");
  return scanner.quoted();
}

Toolbox::Entry &Toolbox::define(Tool tool) {
  if (tool.alias.name.empty())
    refuse("a tool has no 'name'; give each one");
  if (!tool.parameters.is_null() && !tool.parameters.is_object())
    refuse("the parameters of the tool '{:.80}' must be a JSON schema object", tool.alias.name);
  if (tool.parameters.empty())
    tool.parameters = {{"type", "object"}, {"properties", Json::object()}};
  // This estimates a tool's memory. It is copied several times, with its namespace's name and with
  // defaults for the members that it left out.
  chargeMemory(4096 + 10 * tool.alias.toolNamespace.size() + 4 * tool.description.size());
  auto [place, isNew] =
      indexOf.emplace(qualifiedName(tool.alias.toolNamespace, tool.alias.name), entries.size());
  Entry &entry = isNew ? entries.emplace_back() : entries[place->second];
  entry.tool = std::move(tool);
  return entry;
}

void Toolbox::offer(Entry &entry) {
  if (entry.state == State::Withdrawn)
    entry.state = State::Offered;
  if (entry.state != State::Deferred)
    return;
  entry.state = State::Loaded;
  newlyLoaded.push_back(qualifiedName(entry.tool.alias.toolNamespace, entry.tool.alias.name));
}

void Toolbox::add(Tool tool) {
  Entry &entry = define(std::move(tool));
  entry.state = entry.tool.isDeferred ? State::Deferred : State::Offered;
}

void Toolbox::addLoaded(Tool tool) { offer(define(std::move(tool))); }

void Toolbox::addHosted(std::string_view type, std::string_view name) {
  hosted.emplace(name.empty() ? type : name, type);
  hasHostedSearch = hasHostedSearch || type.starts_with("tool_search");
}

void Toolbox::loadIfDeferred(std::string_view name) {
  auto found = indexOf.find(name);
  if (found != indexOf.end() && entries[found->second].state == State::Deferred)
    offer(entries[found->second]);
}

void Toolbox::setOffered(std::string_view name, bool isOffered) {
  auto found = indexOf.find(name);
  if (found != indexOf.end() && isOffered)
    offer(entries[found->second]);
  else if (found != indexOf.end())
    entries[found->second].state = State::Withdrawn;
  else if (!isOffered)
    hosted.erase(std::string(name));
}

void Toolbox::countGroupChange() {
  if (++groupChanges > kMaxGroupChanges)
    refuse("the request is over the limit of {} changes or choices of whole groups of tools; name "
           "each tool by itself",
           kMaxGroupChanges);
}

void Toolbox::setNamespaceOffered(std::string_view toolNamespace, bool isOffered) {
  countGroupChange();
  for (Entry &entry : entries) {
    if (entry.tool.alias.toolNamespace != toolNamespace)
      continue;
    if (isOffered)
      offer(entry);
    else
      entry.state = State::Withdrawn;
  }
}

void Toolbox::withdrawAll() {
  countGroupChange();
  for (Entry &entry : entries)
    entry.state = State::Withdrawn;
  hosted.clear();
}

ToolAliases Toolbox::aliases() const {
  ToolAliases all;
  for (const auto &[name, index] : indexOf)
    all.emplace(name, entries[index].tool.alias);
  return all;
}

static bool canBeLeftOut(std::string_view hostedType) {
  return std::ranges::any_of(kOptionalHostedTools,
                             [&](std::string_view start) { return hostedType.starts_with(start); });
}

[[noreturn]] static void refuseHosted(std::string_view field, std::string_view type) {
  refuse("'{}' asks for the tool '{:.80}', which this server can neither run nor describe to the "
         "model; remove it, or offer a function that the client runs",
         field, type);
}

/// Returns the object that holds the tool's name. Chat completions nest it, and other APIs do not.
static const Json *namedPartOf(const Json &reference) {
  for (const char *member : {"function", "custom"})
    if (reference.contains(member))
      return &reference[member];
  return &reference;
}

std::optional<std::string> Toolbox::resolveChoice(const Json &reference) {
  std::string type = stringField(reference, "type");
  bool isNamed = type.empty() || type == "function" || type == "custom" || type == "tool";
  const Json &named = *namedPartOf(reference);
  std::string name =
      isNamed ? qualifiedName(stringField(named, "namespace"), stringField(named, "name")) : type;
  auto found = indexOf.find(name);
  if (found == indexOf.end() && isNamed && !hosted.contains(name)) {
    // A choice may leave out the tool's namespace.
    countGroupChange();
    found = std::ranges::find_if(
        indexOf, [&](const auto &each) { return entries[each.second].tool.alias.name == name; });
  }
  if (found == indexOf.end() && (!isNamed || hosted.contains(name)))
    return std::nullopt;
  if (found == indexOf.end() || entries[found->second].state == State::Withdrawn)
    refuse("'tool_choice' names '{:.80}', which is not among the tools; add it", name);
  offer(entries[found->second]);
  return found->first;
}

void Toolbox::readAllowedTools(const Json &allowed, ChatRequest &request) {
  std::string mode = stringField(allowed, "mode");
  if (!mode.empty() && mode != "auto" && mode != "required")
    refuse("the 'mode' of 'tool_choice' must be auto or required, not '{:.40}'", mode);
  const Json &references = arrayField(allowed, "tools");
  for (const Json &reference : references) {
    if (std::string_view type = textOf(reference, "type"); type == "namespace") {
      countGroupChange();
      for (const auto &[name, index] : indexOf)
        if (const Entry &entry = entries[index];
            entry.isCallable() && entry.tool.alias.toolNamespace == textOf(reference, "name"))
          request.allowedTools.insert(name);
    } else if (std::optional<std::string> name = resolveChoice(reference)) {
      request.allowedTools.insert(std::move(*name));
    } else if (!canBeLeftOut(type)) {
      refuseHosted("tool_choice", type);
    }
  }
  if (!request.allowedTools.empty())
    request.toolChoice = mode == "required" ? ToolChoice::Required : ToolChoice::Auto;
  else if (!references.empty())
    refuseHosted("tool_choice", textOf(references.front(), "type"));
  else if (mode == "required")
    refuse("'tool_choice' requires a call, but allows no tools; list them");
  else
    request.toolChoice = ToolChoice::None;
}

void Toolbox::readChoice(const Json &choice, ChatRequest &request) {
  std::string type = choice.is_string() ? choice.get<std::string>() : stringField(choice, "type");
  if (choice.is_null() || type == "auto")
    return;
  if (type == "none") {
    request.toolChoice = ToolChoice::None;
  } else if (type == "required" || type == "any") {
    request.toolChoice = ToolChoice::Required;
  } else if (!choice.is_object() || choice.empty()) {
    refuse("'tool_choice' must be auto, none, required or a named tool, not {:.80}",
           dumpJson(choice));
  } else if (type == "allowed_tools") {
    readAllowedTools(choice.contains(type) ? choice[type] : choice, request);
  } else if (std::optional<std::string> name = resolveChoice(choice)) {
    request.toolChoice = ToolChoice::Required;
    request.forcedTool = std::move(*name);
  } else {
    refuseHosted("tool_choice", type == "tool" ? textOf(choice, "name") : type);
  }
}

/// Refuses a request that needs a hosted tool, since the model would invent that tool's results.
void Toolbox::checkHosted(const ChatRequest &request, bool hasOwnTools) const {
  if (request.toolChoice == ToolChoice::None || !request.forcedTool.empty() ||
      !request.allowedTools.empty())
    return;
  for (const auto &[name, type] : hosted)
    if (!hasOwnTools || !canBeLeftOut(type))
      refuseHosted("tools", type);
}

void Toolbox::finish(const Json &body, ChatRequest &request) {
  const Json &choice = memberOf(body, "tool_choice");
  request.allowsSeveralCalls = flagField(body, "parallel_tool_calls").value_or(true) &&
                               !flagField(choice, "disable_parallel_tool_use").value_or(false);
  bool offersSome = std::ranges::count(entries, State::Offered, &Entry::state) > 0;
  // Deferred tools are all offered at once if the model cannot search for them: either the search
  // tool is a hosted one, or no tool is offered at all.
  bool loadsAll = hasHostedSearch || !offersSome;
  bool hasCallable = std::ranges::any_of(entries, &Entry::isCallable);
  if (loadsAll)
    for (Json &message : request.messages)
      message.erase("loaded_tools");
  readChoice(choice, request);
  for (auto &[tool, state] : entries) {
    if (state == State::Withdrawn || (state == State::Deferred && !loadsAll))
      continue;
    std::string name = qualifiedName(tool.alias.toolNamespace, tool.alias.name);
    if (tool.isStrict)
      request.strictTools.insert(name);
    request.tools.push_back({{"type", "function"},
                             {"function",
                              {{"name", std::move(name)},
                               {"description", std::move(tool.description)},
                               {"parameters", std::move(tool.parameters)}}}});
  }
  checkHosted(request, hasCallable || (hasHostedSearch && !request.tools.empty()));
  if (request.toolChoice == ToolChoice::Required && request.tools.empty())
    refuse("'tool_choice' requires a call, but the request has no tools; add them");
}

} // namespace ds4
