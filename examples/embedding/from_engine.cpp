// Runs resnet50.engine on cat.npy with the runtime alone, which has no parser.

#include <netrun/netrun.h>

#include <iostream>

int main() try {
  netrun::Context context = netrun::Engine::load("resnet50.engine").create_context();
  netrun::Tensors results = context.run({{"image", netrun::load_tensor("cat.npy")}});
  netrun::save_tensor("logits.npy", results.at("logits"));
} catch (const netrun::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
