#include "io/locator.h"

#include "io/hub.h"

namespace netrun::io {

namespace fs = std::filesystem;

fs::path Locator::locate(std::string_view reference, std::string_view default_file) const {
  if (const std::optional<HubFile> wanted = parse_hub_address(reference, default_file)) {
    confinement_.check_repository(wanted->repository());
    const std::optional<fs::path> cached = find_cached(*wanted);
    return cached ? *cached : download(*wanted);
  }
  fs::path path = folder_ / reference;
  confinement_.check_path(path);
  return path;
}

bool Locator::is_collection(std::string_view reference) const {
  constexpr std::string_view unnamed = "*";
  if (const std::optional<HubFile> wanted = parse_hub_address(reference, unnamed))
    return wanted->file == unnamed;
  std::error_code ignored;
  return fs::is_directory(locate(reference), ignored);
}

bool Locator::is_at_hand(std::string_view reference) const {
  if (const std::optional<HubFile> wanted = parse_hub_address(reference, default_weights)) {
    confinement_.check_repository(wanted->repository());
    return find_cached(*wanted).has_value();
  }
  std::error_code ignored;
  return fs::exists(locate(reference), ignored);
}

bool needs_download(std::string_view reference, std::string_view default_file) {
  const auto is_missing = [&](std::string_view file) {
    const std::optional<HubFile> wanted = parse_hub_address(reference, file);
    return wanted && !find_cached(*wanted);
  };
  return is_missing(default_file) && is_missing(std::string(default_file) + ".index.json");
}

}  // namespace netrun::io
