// Maps bytes through a table. The file is read once, when the engine is built, and the engine carries it.
#include <netrun/plugin.h>

#include <fstream>

using namespace netrun::plugin;

struct Curve : Plugin {
  std::string file;
  std::string table;

  void fields(const Fields& field) override { field("file", file); }
  void build() override {
    std::ifstream stream(file);
    for (int level = 0; stream >> level && level >= 0 && level < 256;) table += static_cast<char>(level);
    if (table.size() != 256) throw std::runtime_error("'" + file + "' must hold 256 numbers from 0 to 255");
  }
  std::string save() const override { return table; }
  void load(std::string_view state) override { table = state; }

  void run_cpu(const Run& run) override {
    const uint8_t* x = run.input(0).data<uint8_t>();
    for (int64_t i = 0; i < run.output(0).size(); ++i) run.output(0).data<uint8_t>()[i] = table.at(x[i]);
  }
};
NETRUN_PLUGIN(Curve, "curve", "1", "demo");
