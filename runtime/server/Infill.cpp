#include "runtime/server/Infill.h"

#include "runtime/server/Errors.h"
#include "runtime/server/Prompts.h"

#include <algorithm>
#include <climits>
#include <unordered_map>

namespace ds4 {
namespace {

using Tokens = std::vector<int>;

/// The spellings of a family's FIM tokens.
struct InfillFormat {
  std::string_view prefix, suffix;
  /// This is empty if the middle follows the prefix directly.
  std::string_view middle;
  bool hasSuffixFirst = false;
};

constexpr InfillFormat kFormats[] = {
    {"<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"},       // Qwen, CodeGemma
    {"<fim_prefix>", "<fim_suffix>", "<fim_middle>"},             // StarCoder, Granite
    {"<fim-prefix>", "<fim-suffix>", "<fim-middle>"},             // SantaCoder
    {"<｜fim▁begin｜>", "<｜fim▁hole｜>", "<｜fim▁end｜>"},       // DeepSeek
    {"▁<PRE>", "▁<SUF>", "▁<MID>"},                               // Code Llama
    {"<PRE>", "<SUF>", "<MID>"},                                  // Its variants
    {"<|code_prefix|>", "<|code_suffix|>", "<|code_middle|>"},    // GLM
    {"<|prefix|>", "<|suffix|>", "<|middle|>"},                   // Falcon-H1
    {"<[fim-prefix]>", "<[fim-suffix]>", "<[fim-middle]>", true}, // Seed-Coder
    {"[PREFIX]", "[SUFFIX]", "", true},                           // Codestral
};
constexpr std::string_view kRepositoryTokens[] = {"<|repo_name|>", "<|fim_repo|>", "<repo_name>",
                                                  "<fim-repo>",    "<reponame>",   "<REPO>"};
constexpr std::string_view kFileTokens[] = {"<|file_sep|>", "<file_sep>", "<|file_separator|>"};

struct InfillTokens {
  int prefix, suffix, middle, repository, file;
  bool hasSuffixFirst;

  std::array<int, 5> all() const { return {prefix, suffix, middle, repository, file}; }
};

std::optional<InfillTokens> findInfillTokens(const Vocabulary &vocabulary) {
  std::unordered_map<std::string_view, int> bracketed;
  for (int id = 0; const std::string &spelling : vocabulary.tokens) {
    if (spelling.ends_with('>') || spelling.ends_with(']'))
      bracketed.emplace(spelling, id);
    ++id;
  }
  auto firstOf = [&](std::span<const std::string_view> spellings) {
    for (std::string_view spelling : spellings)
      if (auto found = bracketed.find(spelling); found != bracketed.end())
        return found->second;
    return kNoToken;
  };
  for (const InfillFormat &format : kFormats) {
    int prefix = firstOf({&format.prefix, 1}), suffix = firstOf({&format.suffix, 1}),
        middle = firstOf({&format.middle, 1});
    if (prefix != kNoToken && suffix != kNoToken && (middle != kNoToken || format.middle.empty()))
      return InfillTokens{prefix,
                          suffix,
                          middle,
                          firstOf(kRepositoryTokens),
                          firstOf(kFileTokens),
                          format.hasSuffixFirst};
  }
  return std::nullopt;
}

void append(Tokens &tokens, std::span<const int> more) {
  std::ranges::copy_if(more, std::back_inserter(tokens), [](int id) { return id != kNoToken; });
}

class InfillEncoder {
public:
  InfillEncoder(const Tokenizer &tokenizer, InfillTokens marks)
      : tokenizer(tokenizer), marks(marks) {}

  /// Source code may spell a FIM token, and some vocabularies match those in any text. They are
  /// split here, so that a file cannot move the gap.
  Tokens text(std::string_view source, bool startsText = false) const {
    Tokens tokens;
    std::array special = marks.all();
    for (int id : startsText ? encode(source) : encodeWithoutSpace(source)) {
      if (std::ranges::count(special, id) == 0) {
        tokens.push_back(id);
        continue;
      }
      std::string_view spelling = tokenizer.tokenBytes(id);
      append(tokens, encodeWithoutSpace(spelling.substr(0, spelling.size() - 1)));
      append(tokens, encodeWithoutSpace(spelling.substr(spelling.size() - 1)));
    }
    return tokens;
  }

  Tokens fileHeading(const std::string &name) const {
    Tokens tokens;
    if (marks.file != kNoToken) {
      tokens = {marks.file};
      append(tokens, text(name + "\n"));
    }
    return tokens;
  }

  Tokens file(const InfillRequest::File &other) const {
    Tokens tokens =
        marks.file != kNoToken ? fileHeading(other.name) : text("\n\n--- snippet ---\n\n");
    append(tokens, text(other.text));
    return tokens;
  }

private:
  Tokens encode(std::string_view source) const {
    return orRefuse(tokenizer.encode(source, SpecialTokens::AsText));
  }

  /// SentencePiece puts a space before a text, which would change the code. The space goes to a
  /// character that merges with nothing, and is dropped with it.
  Tokens encodeWithoutSpace(std::string_view source) const {
    if (tokenizer.vocabulary().spacePrefix == SpacePrefix::None)
      return encode(source);
    const std::string dummy = "\u263A";
    Tokens tokens = encode(dummy + std::string(source));
    tokens.erase(tokens.begin(), std::ranges::mismatch(tokens, encode(dummy)).in1);
    return tokens;
  }

  const Tokenizer &tokenizer;
  InfillTokens marks;
};

/// Cuts the start of the prefix and the end of the suffix to `room` tokens in all, of which the
/// prefix may claim three quarters. Returns whether it cut anything.
bool trimAroundGap(Tokens &prefix, Tokens &suffix, size_t room) {
  if (prefix.size() + suffix.size() <= room)
    return false;
  suffix.resize(std::min(suffix.size(), room - std::min(prefix.size(), room - room / 4)));
  prefix.erase(prefix.begin(), prefix.end() - std::min(prefix.size(), room - suffix.size()));
  return true;
}

} // namespace

std::optional<InfillPrompt> infillPrompt(const InfillRequest &request, const Service &service,
                                         Controls &controls) {
  const Vocabulary &vocabulary = service.tokenizer.vocabulary();
  std::optional<InfillTokens> marks = findInfillTokens(vocabulary);
  if (!marks)
    return std::nullopt;
  if (!controls.ignoresStopTokens)
    append(controls.stopTokens, marks->all());
  InfillEncoder encoder(service.tokenizer, *marks);

  // The names of the repository and of the file with the gap are those that llama-server gives.
  Tokens tokens, heading;
  if (vocabulary.addBos)
    append(tokens, {&vocabulary.bos, 1});
  if (request.otherFiles && marks->repository != kNoToken) {
    tokens.push_back(marks->repository);
    append(tokens, encoder.text("myproject\n"));
  }
  if (request.otherFiles)
    heading = encoder.fileHeading("filename");

  size_t context = service.options.context, room = SIZE_MAX;
  if (request.mayTruncate) {
    constexpr size_t kMarks = 3;
    size_t reply = std::min<size_t>(controls.maxTokens.value_or(INT_MAX), context / 4);
    size_t taken = tokens.size() + heading.size() + kMarks + std::max<size_t>(reply, 1);
    room = context - std::min(context, taken);
  }
  InfillPrompt result;
  Tokens prefix = encoder.text(request.prefix, true), suffix = encoder.text(request.suffix);
  result.isTruncated = trimAroundGap(prefix, suffix, room);
  room -= prefix.size() + suffix.size();

  std::vector<Tokens> files;
  for (size_t left = request.otherFiles ? request.otherFiles->size() : 0; left > 0; --left) {
    Tokens file = encoder.file((*request.otherFiles)[left - 1]);
    if (file.size() > room) {
      result.isTruncated = true;
      break;
    }
    room -= file.size();
    files.push_back(std::move(file));
  }
  for (; !files.empty(); files.pop_back())
    append(tokens, files.back());
  int filesEnd = static_cast<int>(tokens.size());

  append(tokens, heading);
  prefix.insert(prefix.begin(), marks->prefix);
  suffix.insert(suffix.begin(), marks->suffix);
  bool hasSuffixFirst = marks->hasSuffixFirst || service.options.infillsSuffixFirst;
  append(tokens, hasSuffixFirst ? suffix : prefix);
  append(tokens, hasSuffixFirst ? prefix : suffix);
  append(tokens, {&marks->middle, 1});

  // An editor's next request has the same other files, and differs around the cursor.
  result.prompt = plainPrompt(std::move(tokens));
  if (request.otherFiles && !request.otherFiles->empty() && filesEnd > 0) {
    result.prompt.branchPoints = {filesEnd};
    result.prompt.conversationLength = filesEnd;
  }
  return result;
}

} // namespace ds4
