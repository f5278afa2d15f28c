// Builds resnet50.net in the working directory, runs it on cat.npy, and leaves logits.npy and an engine.

#include <netrun/netrun.h>

#include <iostream>

int main() try {
  netrun::Network network = netrun::Network::from_file("resnet50.net");
  netrun::Engine engine = network.build();
  netrun::Context context = engine.create_context();
  netrun::Tensors results = context.run({{"image", netrun::load_tensor("cat.npy")}});
  netrun::save_tensor("logits.npy", results.at("logits"));
  engine.save("resnet50.engine");
} catch (const netrun::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
