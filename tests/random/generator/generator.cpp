#include "tests/random/generator/generator.h"

#include "tests/random/generator/blocks.h"

namespace netrun::testing::random {
namespace {

/// Each kernel costs a GPU's host some tenths of a second to compile, and a fault shows best in a short
/// network.
constexpr int most_blocks = 4;
/// Products of more channels would take too long on the evaluator.
constexpr std::int64_t widest = 800;

struct Menu {
  std::span<const Block> blocks;
  /// Multiplies their weights.
  int factor = 1;
};

bool write_one(Script& script, std::initializer_list<Menu> menus) {
  std::vector<int> weights;
  std::vector<Block> blocks;
  for (const Menu& menu : menus) {
    for (const Block& block : menu.blocks) {
      weights.push_back(block.weight * menu.factor);
      blocks.push_back(block);
    }
  }
  const int position = script.dice.weighted(weights);
  // A record may name a block that no longer suits.
  if (weights[position] == 0) return false;
  blocks[position].write(script);
  return true;
}

Script start(Dice dice, std::int64_t most_elements) {
  Script script(std::move(dice), most_elements);
  const int layers = script.has_layers() ? 1 : 0;
  if (!write_one(script, {{tensor_starts(), 1 - layers}, {token_starts(), layers}, {image_starts(), layers}}))
    tensor_starts().front().write(script);
  return script;
}

void add_block(Script& script, Dice dice) {
  script.dice = std::move(dice);
  const Term& x = script.x;
  const auto has_channels_at = [&](int axis) { return x.shape[axis].constant().value_or(widest) < widest; };
  const bool takes_images = script.is_image && x.rank() >= 3 && has_channels_at(1);
  const bool takes_tokens = !takes_images && has_channels_at(x.rank() - 1);
  const int layers = script.has_layers() ? 2 : 0;
  write_one(script, {{tensor_blocks()},
                     {view_blocks()},
                     {image_blocks(), takes_images ? layers : 0},
                     {token_blocks(), takes_tokens ? layers : 0}});
}

}  // namespace

Recipe random_recipe(std::uint64_t seed, std::int64_t most_elements) {
  std::mt19937_64 seeds(seed);
  Script script = start(Dice(seeds()), most_elements);
  Recipe recipe{.most_elements = most_elements, .start = script.dice.throws()};
  const std::size_t count = (script.has_layers() ? 1 : 3) * (1 + seeds() % most_blocks);
  while (recipe.blocks.size() < count) {
    add_block(script, Dice(seeds()));
    recipe.blocks.push_back(script.dice.throws());
  }
  script.dice = Dice(seeds());
  script.finish();
  recipe.ending = script.dice.throws();
  return recipe;
}

std::string write_script(const Recipe& recipe) {
  Script script = start(Dice(recipe.start), recipe.most_elements);
  for (const Throws& block : recipe.blocks) add_block(script, Dice(block));
  script.dice = Dice(recipe.ending);
  return script.finish();
}

}  // namespace netrun::testing::random
