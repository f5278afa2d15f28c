#include "api/reload.h"

#include <cstdlib>

#include "api/runtime/state.h"
#include "backend/files/plan_image.h"
#include "io/temporary_folder.h"

namespace netrun::api {

Engine reload_if_asked(const std::shared_ptr<const Engine::State>& state) {
  Engine engine(state);
  const char* setting = std::getenv("NETRUN_RELOAD");  // NOLINT(concurrency-mt-unsafe)
  if (setting == nullptr || *setting == '\0') return engine;
  const io::TemporaryFolder folder;
  const std::string path = folder.file("reloaded.engine");
  engine.save(path);

  // These have had their say, and would make the plans be lowered again.
  BuildOptions options = state->options;
  options.tactics.clear();
  options.select_tactics = nullptr;
  options.on_tactics_chosen = nullptr;
  const auto expects_images = std::make_shared<bool>(backend::can_have_image(state->graph()));
  options.on_progress = [expects_images, tell = options.on_progress](std::string_view stage, std::size_t done,
                                                                     std::size_t total) {
    if (*expects_images && stage == "planning")
      throw std::logic_error("a plan does not load from its own image");
    return !tell || tell(stage, done, total);
  };
  Engine loaded = Engine::load(path, options);
  loaded.preload();
  *expects_images = false;
  return loaded;
}

}  // namespace netrun::api
