// Tests downloads from the Hugging Face Hub, against mock servers on the loopback interface.

#include "compiler/import/hub/HubModel.h"
#include "test/unit/import/MockServer.h"
#include "test/unit/import/Models.h"

#include <algorithm>
#include <deque>

namespace ds4::test {
namespace {

using Request = MockServer::Request;
using testing::Each;
using testing::ElementsAre;

std::string reply(int status, const std::string &headers = "", size_t length = 0) {
  return fmt::format("HTTP/1.1 {} X\r\nConnection: close\r\nContent-Length: {}\r\n{}\r\n", status,
                     length, headers);
}

/// Runs two mock servers. As on the real Hub, `hub` serves the small files itself, and redirects
/// requests for weights to `store`.
struct Hub : testing::Test {
  std::string serveContents(const Request &request, const std::string &contents,
                            std::string headers, size_t limit = SIZE_MAX) const {
    std::string range = honoursRanges ? request.header("Range") : "";
    size_t from = range.empty() ? 0 : std::stoul(range.substr(6)), end = contents.size();
    if (!range.empty() && !range.ends_with('-'))
      end = std::stoul(range.substr(range.find('-') + 1)) + 1;
    if (!range.empty())
      headers += fmt::format("Content-Range: bytes {}-{}/{}\r\n", from, end - 1, contents.size());
    return reply(range.empty() ? 200 : 206, headers, end - from) +
           (request.method == "GET" ? contents.substr(from, std::min(limit, end - from)) : "");
  }

  std::string serveHub(const Request &request) {
    hubTokens.push_back(request.header("Authorization"));
    if (!nextAnswers.empty()) {
      std::string answer = nextAnswers.front();
      nextAnswers.pop_front();
      return answer;
    }
    if (hubAnswer)
      return *hubAnswer;
    constexpr std::string_view kRoot = "/me/tiny/resolve/";
    std::string path = request.path.starts_with(kRoot) ? request.path.substr(kRoot.size()) : "";
    std::string revision = path.substr(0, path.find('/')), name = path.substr(path.find('/') + 1);
    if (!files.contains(name) || (revision != "main" && revision != commit))
      return reply(404);
    std::string headers = fmt::format("X-Repo-Commit: {}\r\n", commit);
    std::string etag = fmt::format("\"{}{}\"", etagPrefix, Path(name).filename().string());
    if (!name.ends_with(".safetensors"))
      return serveContents(request, files[name], headers + "ETag: W/" + etag + "\r\n");
    return reply(302, fmt::format("{}X-Linked-ETag: {}\r\nX-Linked-Size: {}\r\nLocation: {}/{}\r\n",
                                  headers, etag, files[name].size(), store.url(), name));
  }

  std::string serveStore(const Request &request) {
    storeTokens.push_back(request.header("Authorization"));
    // A signed link may allow only one method.
    if (request.method == "HEAD")
      return reply(403);
    const std::string &contents = files[request.path.substr(1)];
    if (!surplus.empty())
      return "HTTP/1.1 200 X\r\nConnection: close\r\n\r\n" + contents + surplus;
    ranges.push_back(request.header("Range"));
    size_t limit = std::min({bytesPerConnection, bytesLeft, contents.size()});
    bytesLeft -= limit;
    return serveContents(request, contents + growth, "", limit);
  }

  /// Downloads a model without reading its headers first, and records the pauses before retries.
  Result<Path> download(const std::string &text = "hf:me/tiny") {
    constexpr std::string_view kArchitectures[] = {"llama"};
    DS4_ASSIGN(HubName name, HubName::parse(text));
    DS4_ASSIGN(HubSettings settings, HubSettings::fromEnvironment());
    pauses.clear();
    settings.pause = [this](std::chrono::seconds time) { pauses.push_back(time.count()); };
    DS4_ASSIGN(HubSearch found, findHubModel(name, settings));
    DS4_TRY(found.model.download(kArchitectures));
    return found.model.path();
  }

  void interruptAfter(size_t bytes) {
    bytesLeft = bytes;
    EXPECT_THAT(error(), mentions("cannot fetch", "model.safetensors", "resumes"));
    bytesLeft = SIZE_MAX;
    ranges.clear();
  }

  std::string error() { return errorOf(download()); }
  Path cached(const Path &name) const { return folder / "hub/models--me--tiny" / name; }
  void expectWeights() {
    EXPECT_EQ(error(), "");
    EXPECT_EQ(readFile(cached("snapshots/c1/model.safetensors")), files["model.safetensors"]);
  }

  std::map<std::string, std::string> files = {
      {"config.json", configJson()},
      {"tokenizer.json", kTokenizerJson},
      {"chat_template.jinja", "chat"},
      {"model.safetensors", safetensors({"model.embed_tokens.weight"})}};
  std::string commit = "c1", etagPrefix = "e-", surplus, growth;
  std::optional<std::string> hubAnswer;
  std::deque<std::string> nextAnswers;
  std::vector<int64_t> pauses;
  bool honoursRanges = true;
  size_t bytesPerConnection = SIZE_MAX, bytesLeft = SIZE_MAX;
  std::vector<std::string> hubTokens, storeTokens, ranges;

  TemporaryFolder folder;
  MockServer store{[this](const Request &request) { return serveStore(request); }};
  MockServer hub{[this](const Request &request) { return serveHub(request); }};
  ScopedVariable environment[13] = {{"HF_ENDPOINT", hub.url() + "/"},
                                    {"HF_HOME", folder.path()},
                                    {"HF_HUB_CACHE", ""},
                                    {"HUGGINGFACE_HUB_CACHE", ""},
                                    {"LLAMA_CACHE", ""},
                                    {"HF_HUB_OFFLINE", ""},
                                    {"TRANSFORMERS_OFFLINE", ""},
                                    {"HF_TOKEN", ""},
                                    {"HUGGING_FACE_HUB_TOKEN", ""},
                                    {"HF_TOKEN_PATH", ""},
                                    {"HF_HUB_DISABLE_IMPLICIT_TOKEN", ""},
                                    {"HF_HUB_ETAG_TIMEOUT", "600"},
                                    {"no_proxy", "*"}};
};

TEST_F(Hub, FillsTheCacheAsPythonsClientsDo) {
  auto model = open("hf:me/tiny");
  ASSERT_EQ(errorOf(model), "");
  EXPECT_EQ(model->name, "tiny");
  EXPECT_EQ(model->chatTemplate, "chat");
  EXPECT_EQ(model->files.at(0).path, cached("snapshots/c1/model.safetensors"));
  EXPECT_EQ(readFile(cached("refs/main")), "c1");
  for (const auto &[name, contents] : files) {
    EXPECT_EQ(read_symlink(cached("snapshots/c1") / name), "../../blobs/e-" + name);
    EXPECT_EQ(readFile(cached("blobs/e-" + name)), contents);
  }
}

TEST_F(Hub, DownloadsUnchangedWeightsOnce) {
  expectWeights();
  commit = "c2";
  EXPECT_EQ(open("hf:me/tiny").value().path, cached("snapshots/c2"));
  EXPECT_EQ(ranges.size(), 1U);
}

TEST_F(Hub, DownloadsTheShardsOfAnIndex) {
  files.erase("model.safetensors");
  files["model.safetensors.index.json"] =
      R"({"weight_map": {"x": "a.safetensors", "y": "b.safetensors"}})";
  files["a.safetensors"] = safetensors({"model.embed_tokens.weight"});
  files["b.safetensors"] = safetensors({"model.norm.weight"});
  EXPECT_EQ(open("hf:me/tiny").value().tensors.size(), 2U);
}

TEST_F(Hub, DownloadsTheTemplateForTools) {
  files["additional_chat_templates/tool_use.jinja"] = "CALLS";
  EXPECT_THAT(open("hf:me/tiny").value().chatTemplate, mentions("CALLS"));
}

TEST_F(Hub, ResumesInALaterRun) {
  interruptAfter(100);
  EXPECT_EQ(file_size(cached("blobs/e-model.safetensors.incomplete")), 100U);
  expectWeights();
  EXPECT_THAT(ranges, ElementsAre("bytes=100-"));
}

TEST_F(Hub, ReconnectsWhileItMakesProgress) {
  bytesPerConnection = files["model.safetensors"].size() - 1;
  expectWeights();
  EXPECT_THAT(ranges, ElementsAre("", fmt::format("bytes={}-", bytesPerConnection)));
}

TEST_F(Hub, StartsOverIfTheServerCannotResume) {
  interruptAfter(100);
  honoursRanges = false;
  expectWeights();
}

TEST_F(Hub, KeepsNothingOfAFileThatIsLongerThanAnnounced) {
  surplus = "more";
  EXPECT_THAT(error(), mentions("more than", "model.safetensors"));
  EXPECT_FALSE(exists(cached("blobs/e-model.safetensors")));
  EXPECT_FALSE(exists(cached("blobs/e-model.safetensors.incomplete")));
}

TEST_F(Hub, KeepsNothingOfAResponseWithAnotherSize) {
  growth = "more";
  EXPECT_THAT(error(), mentions("announced", "model.safetensors"));
  EXPECT_FALSE(exists(cached("blobs/e-model.safetensors.incomplete")));
}

TEST_F(Hub, SendsTheTokenToTheHubAlone) {
  ScopedVariable token("HF_TOKEN", "made-up\n");
  expectWeights();
  EXPECT_THAT(hubTokens, Each("Bearer made-up"));
  EXPECT_THAT(storeTokens, ElementsAre(""));
}

TEST_F(Hub, FindsTheTokenWherePythonsClientDoes) {
  auto sentToken = [&] {
    expectWeights();
    return hubTokens.back();
  };
  EXPECT_EQ(sentToken(), "");
  folder.write("token", "\xEF\xBB\xBFsaved\r\n");
  EXPECT_EQ(sentToken(), "Bearer saved");
  ScopedVariable path("HF_TOKEN_PATH", folder.write("other", "moved"));
  EXPECT_EQ(sentToken(), "Bearer moved");
  ScopedVariable older("HUGGING_FACE_HUB_TOKEN", "older");
  EXPECT_EQ(sentToken(), "Bearer older");
  ScopedVariable newer("HF_TOKEN", "newer");
  EXPECT_EQ(sentToken(), "Bearer newer");
  ScopedVariable none("HF_HUB_DISABLE_IMPLICIT_TOKEN", "True");
  EXPECT_EQ(sentToken(), "");
}

TEST_F(Hub, FindsTheCacheWhereOtherClientsDo) {
  auto cache = [] { return HubSettings::fromEnvironment().value().cache; };
  ScopedVariable home("HOME", folder.path()), hubHome("HF_HOME", "~/a");
  EXPECT_EQ(cache(), folder / "a/hub");
  ScopedVariable older("HUGGINGFACE_HUB_CACHE", "${HOME}/b");
  EXPECT_EQ(cache(), folder / "b");
  ScopedVariable newer("HF_HUB_CACHE", "$HOME/c");
  EXPECT_EQ(cache(), folder / "c");
  ScopedVariable llama("LLAMA_CACHE", folder / "d");
  EXPECT_EQ(cache(), folder / "d");
}

TEST_F(Hub, RetriesAfterThePauseThatTheServerAsksFor) {
  nextAnswers = {reply(408), "", reply(503, "Retry-After: 30\r\n"),
                 reply(429, "RateLimit: \"resolvers\";r=0;t=55\r\n"),
                 reply(429, "Retry-After: Wed, 21 Oct 2015 07:28:00 GMT\r\n")};
  expectWeights();
  EXPECT_THAT(pauses, ElementsAre(1, 2, 30, 56, 0));
}

TEST_F(Hub, GivesUpAfterFiveRetriesOrALongPause) {
  hubAnswer = reply(502);
  EXPECT_THAT(error(), mentions("HTTP 502", "later"));
  EXPECT_THAT(pauses, ElementsAre(1, 2, 4, 8, 8));
  hubAnswer = reply(429, "Retry-After: 86400\r\n");
  EXPECT_THAT(error(), mentions("HTTP 429", "86400 s"));
  EXPECT_THAT(pauses, ElementsAre());
}

TEST_F(Hub, DoesNotWaitForABusyHubIfItHasACopy) {
  expectWeights();
  hubAnswer = reply(429);
  expectWeights();
  EXPECT_THAT(pauses, ElementsAre());
}

TEST_F(Hub, StopsAtAListOfFilesThatNeverEnds) {
  hubAnswer = reply(200, "X-Repo-Commit: c1\r\nLink: </api/more>; rel=\"next\"\r\n", 2) + "[]";
  EXPECT_THAT(errorOf(download("hf:me/tiny:Q8_0")), mentions("more than 200 pages"));
  hubAnswer = reply(200, "X-Repo-Commit: c1\r\n", 6) + "<html>";
  EXPECT_THAT(errorOf(download("hf:me/tiny:Q8_0")), mentions("not a list of files"));
}

TEST_F(Hub, WorksOfflineOnceCached) {
  hubAnswer = "";
  EXPECT_THAT(error(), mentions("cannot fetch"));
  hubAnswer.reset();
  expectWeights();
  hubAnswer = "";
  expectWeights();
}

TEST_F(Hub, AsksNothingWhenToldToStayOffline) {
  expectWeights();
  hubTokens.clear();
  for (const char *variable : {"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}) {
    ScopedVariable offline(variable, "1");
    expectWeights();
    EXPECT_THAT(errorOf(open("hf:me/other")), mentions("not in the cache", "--offline", variable));
  }
  ScopedVariable offline("HF_HUB_OFFLINE", "1");
  remove(cached("blobs/e-model.safetensors"));
  EXPECT_THAT(error(), mentions("model.safetensors", "online"));
  EXPECT_TRUE(hubTokens.empty());
}

TEST_F(Hub, KeepsTheOlderCommitUntilAnUpdateIsWhole) {
  expectWeights();
  commit = "c2";
  etagPrefix = "new-";
  interruptAfter(10);
  hubAnswer = "";
  EXPECT_EQ(download().value(), cached("snapshots/c1"));
}

TEST_F(Hub, ExplainsEachRefusal) {
  const std::pair<int, const char *> cases[] = {
      {401, "set HF_TOKEN"}, {403, "ask for access"}, {404, "check the name"}, {503, "later"}};
  for (auto [status, remedy] : cases) {
    hubAnswer = reply(status);
    EXPECT_THAT(error(), mentions("me/tiny", fmt::format("HTTP {}", status), remedy));
  }
}

TEST_F(Hub, FetchesNoWeightsForAModelThatItWouldRefuse) {
  files["modules.json"] = "[]";
  EXPECT_THAT(error(), mentions("embedding"));
  files.erase("modules.json");
  commit = "c0";
  files.erase("tokenizer.json");
  EXPECT_THAT(error(), mentions("has no tokenizer.json"));
  commit = "c2";
  etagPrefix = "new-";
  files["config.json"] = configJson(R"(, "model_type": "gpt2")");
  EXPECT_THAT(error(), mentions("architecture 'gpt2'", "GGUF"));
  EXPECT_TRUE(storeTokens.empty());
}

TEST_F(Hub, TakesOnlyPlainNames) {
  for (const char *name : {"hf:", "hf:tiny", "hf:me/", "hf:../tiny", "hf:me/a/b", "hf:me/a?b",
                           "hf:me/a@../b", "hf:me/a@/b", "hf:me/a@", "hf:me/a:"})
    EXPECT_THAT(errorOf(open(name)), mentions("hf:OWNER/NAME"));
  EXPECT_TRUE(hubTokens.empty());
  commit = "../c1";
  EXPECT_THAT(error(), mentions("no valid commit"));
  commit = "c1";
  etagPrefix = "../";
  EXPECT_THAT(error(), mentions("no valid ETag"));
  etagPrefix = "e-";
  files["model.safetensors.index.json"] = R"({"weight_map": {"x": "a\n.safetensors"}})";
  EXPECT_THAT(error(), mentions("not a plain file name"));
}

} // namespace
} // namespace ds4::test
