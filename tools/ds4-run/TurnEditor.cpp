#include "tools/ds4-run/TurnEditor.h"

#include "runtime/support/os/Console.h"

#include <poll.h>
#include <unistd.h>

#include <clocale>
#include <cstdlib>

namespace ds4 {

static constexpr int kHistoryTurns = 1000;
/// A line that follows another this closely was pasted, and not typed.
static constexpr int kPasteGapMilliseconds = 20;

static const char *firstPrompt(EditLine * /*editor*/) { return "> "; }
static const char *laterPrompt(EditLine * /*editor*/) { return ". "; }

/// Inserts the text of a bracketed paste, whose opening mark has just been read. No character in it
/// acts as a key.
static unsigned char insertPaste(EditLine *editor, int /*key*/) {
  constexpr std::wstring_view kClosingMark = L"\033[201~";
  std::wstring pasted, text;
  for (wchar_t c = 0; !pasted.ends_with(kClosingMark); pasted += c)
    if (el_wgetc(editor, &c) != 1)
      return CC_EOF;
  pasted.resize(pasted.size() - kClosingMark.size());
  // A line ends with \r, \n or both, and the terminal's driver may have swapped the two.
  for (size_t at = 0; at < pasted.size(); ++at) {
    if (pasted.compare(at, 2, L"\r\n") == 0 || pasted.compare(at, 2, L"\n\r") == 0)
      ++at;
    if (pasted[at] != L'\0')
      text += pasted[at] == L'\r' ? L'\n' : pasted[at];
  }
  el_winsertstr(editor, text.c_str());
  return CC_REFRESH;
}

static unsigned char insertNewline(EditLine *editor, int /*key*/) {
  el_insertstr(editor, "\n");
  return CC_REFRESH;
}

static EditLine *createEditor() {
  // libedit drops characters that the locale does not have, so a single-byte locale is replaced by
  // UTF-8.
  std::setlocale(LC_CTYPE, "");
  if (MB_CUR_MAX == 1)
    std::setlocale(LC_CTYPE, "C.UTF-8");
  return el_init("ds4-run", stdin, stderr, stderr);
}

TurnEditor::TurnEditor() : earlier(history_init(), history_end), editor(createEditor(), el_end) {
  HistEvent event;
  history(earlier.get(), &event, H_SETSIZE, kHistoryTurns);
  el_set(editor.get(), EL_HIST, history, earlier.get());
  el_set(editor.get(), EL_EDITOR, "emacs");
  el_set(editor.get(), EL_SIGNAL, 1);
  el_set(editor.get(), EL_ADDFN, "insert-paste", "Insert a bracketed paste", insertPaste);
  el_set(editor.get(), EL_ADDFN, "insert-newline", "Start a new line", insertNewline);
  constexpr std::pair<const char *, const char *> kBindings[] = {
      {"\\e[200~", "insert-paste"},     {"\\e\\n", "insert-newline"},
      {"\\e\\r", "insert-newline"},     {"^I", "ed-insert"},
      {"^R", "em-inc-search-prev"},     {"^W", "ed-delete-prev-word"},
      {"\\e[3~", "ed-delete-next-char"}};
  for (auto [keys, function] : kBindings)
    el_set(editor.get(), EL_BIND, keys, function, nullptr);
  el_source(editor.get(), nullptr);
}

std::optional<std::string> TurnEditor::readLines() {
  std::string text;
  for (el_set(editor.get(), EL_PROMPT, firstPrompt);;
       el_set(editor.get(), EL_PROMPT, laterPrompt)) {
    InterruptScope scope;
    int count = 0;
    const char *line = el_gets(editor.get(), &count);
    if (!line) {
      std::fputs("\n", stderr);
      const LineInfo *typed = el_line(editor.get());
      if (scope.interrupted() && (!text.empty() || typed->lastchar != typed->buffer))
        return "";
      hasEnded = true;
      return text.empty() ? std::nullopt : std::optional(text);
    }
    text += line;
    // Without bracketed paste, the lines of a paste are told by arriving together.
    pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    if (poll(&input, 1, kPasteGapMilliseconds) > 0)
      continue;
    if (!text.ends_with("\\\n"))
      return text;
    text.erase(text.size() - 2, 1);
  }
}

std::optional<std::string> TurnEditor::next() {
  if (hasEnded)
    return std::nullopt;
  // In this mode, a terminal puts marks around what is pasted.
  const char *terminal = std::getenv("TERM");
  bool hasModes = isTerminal(stderr) && terminal && std::string_view(terminal) != "dumb";
  std::fputs(hasModes ? "\033[?2004h\n" : "\n", stderr);
  std::optional<std::string> text = readLines();
  std::fputs(hasModes ? "\033[?2004l" : "", stderr);

  if (text && text->ends_with('\n'))
    text->pop_back();
  if (HistEvent event; text && !text->empty())
    history(earlier.get(), &event, H_ENTER, text->c_str());
  return text;
}

} // namespace ds4
