#include "io/hub.h"

#include <fmt/format.h>
#include <netrun/error.h>

#include <algorithm>
#include <sstream>

#include "io/file.h"
#include "io/process.h"

namespace netrun::io {
namespace {

namespace fs = std::filesystem;

/// Whether `text` names something inside a folder and cannot be read as an option.
bool is_inner_path(const std::string& text) {
  const std::string enclosed = "/" + text + "/";
  const auto has = [&](std::string_view part) { return enclosed.find(part) != std::string::npos; };
  const auto is_control = [](unsigned char character) { return character < ' '; };
  return !has("//") && !has("/./") && !has("/../") && !has("\\") && !text.starts_with('-') &&
         std::none_of(text.begin(), text.end(), is_control);
}

/// The hub's own rule. It reserves `--`, which joins the owner and the name in the cache.
bool is_repository_name(const std::string& text) {
  constexpr std::string_view allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-";
  return is_inner_path(text) && text.find_first_not_of(allowed) == std::string::npos &&
         text.find("--") == std::string::npos;
}

bool is_commit(std::string_view text) {
  return text.size() == 40 && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

fs::path cache_folder() {
  if (const auto folder = path_from_environment("HF_HUB_CACHE")) return *folder;
  if (const auto folder = path_from_environment("HF_HOME")) return *folder / "hub";
  if (const auto folder = path_from_environment("XDG_CACHE_HOME")) return *folder / "huggingface/hub";
  if (const auto folder = path_from_environment("HOME")) return *folder / ".cache/huggingface/hub";
  throw Error("cannot find the Hugging Face cache: set HF_HOME or HOME");
}

fs::path find_client(const HubFile& wanted) {
  if (const auto program = find_program("hf")) return *program;
  throw Error(
      fmt::format("'hf://{}/{}' is not in the Hugging Face cache, and the `hf` program that downloads it is "
                  "not installed; `pip install huggingface_hub` installs it",
                  wanted.repository(), wanted.file));
}

/// The client's own summary if it gave one, otherwise the last line of its traceback.
std::string cause_of_failure(const std::string& messages) {
  constexpr std::string_view summary = "Error: ";
  std::string cause = "`hf download` failed";
  std::istringstream lines(messages);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(summary)) return line.substr(summary.size());
    if (!line.empty()) cause = line;
  }
  return cause;
}

}  // namespace

std::optional<HubFile> parse_hub_address(std::string_view reference, std::string_view default_file) {
  if (!reference.starts_with(hub_scheme)) return std::nullopt;
  HubFile wanted{.file = std::string(default_file)};
  std::istringstream parts{std::string(reference.substr(hub_scheme.size()))};
  std::getline(parts, wanted.owner, '/');
  std::getline(parts, wanted.name, '/');
  if (std::string file; std::getline(parts, file, '\n')) wanted.file = file;
  if (const std::size_t at = wanted.name.find('@'); at != std::string::npos) {
    wanted.revision = wanted.name.substr(at + 1);
    wanted.name.resize(at);
  }
  // The hub spells a revision such as refs/pr/1 with escapes.
  for (std::size_t at = 0; (at = wanted.revision.find("%2F")) != std::string::npos;) {
    wanted.revision.replace(at, 3, "/");
  }
  if (!is_repository_name(wanted.owner) || !is_repository_name(wanted.name) ||
      !is_inner_path(wanted.revision) || !is_inner_path(wanted.file) ||
      reference.find('\n') != std::string_view::npos) {
    throw Error(fmt::format("'{}' is not of the form hf://owner/name[@revision][/file]", reference));
  }
  return wanted;
}

std::optional<fs::path> find_cached(const HubFile& wanted) {
  const fs::path repository = cache_folder() / fmt::format("models--{}--{}", wanted.owner, wanted.name);
  std::error_code ignored;
  std::string commit = wanted.revision;
  if (const fs::path ref = repository / "refs" / wanted.revision; fs::is_regular_file(ref, ignored)) {
    std::istringstream(read_text(ref)) >> commit;
  }
  fs::path file = repository / "snapshots" / commit / wanted.file;
  if (is_commit(commit) && fs::is_regular_file(file, ignored)) return file;
  return std::nullopt;
}

fs::path download(const HubFile& wanted) {
  const std::string cache = cache_folder().string();
  const Outcome outcome =
      run_program({find_client(wanted).string(), "download", "--revision=" + wanted.revision,
                   "--cache-dir=" + cache, "--", wanted.repository(), wanted.file},
                  {"NO_COLOR=1", "HF_HUB_DISABLE_UPDATE_CHECK=1"});
  if (const auto file = find_cached(wanted)) return *file;
  const std::string cause = outcome.succeeded ? fmt::format("`hf download` did not put it in '{}'", cache)
                                              : cause_of_failure(outcome.messages);
  throw Error(fmt::format("cannot download {} from hf://{}: {}", wanted.file, wanted.repository(), cause));
}

}  // namespace netrun::io
