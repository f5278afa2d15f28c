#include <netrun/type.h>

#include <algorithm>
#include <array>

namespace netrun {
namespace {

enum class Kind : std::uint8_t { floating, signed_integer, unsigned_integer, boolean };

struct TypeInfo {
  std::string_view name;
  std::size_t size;
  Kind kind;
};

// Both tables are in the order of their enumerations.
constexpr auto types = std::to_array<TypeInfo>({
    {"f64", 8, Kind::floating},
    {"f32", 4, Kind::floating},
    {"f16", 2, Kind::floating},
    {"bf16", 2, Kind::floating},
    {"fp8", 1, Kind::floating},
    {"i64", 8, Kind::signed_integer},
    {"i32", 4, Kind::signed_integer},
    {"i16", 2, Kind::signed_integer},
    {"i8", 1, Kind::signed_integer},
    {"u64", 8, Kind::unsigned_integer},
    {"u32", 4, Kind::unsigned_integer},
    {"u16", 2, Kind::unsigned_integer},
    {"u8", 1, Kind::unsigned_integer},
    {"bool", 1, Kind::boolean},
});

constexpr auto formats =
    std::to_array<std::string_view>({"linear", "chw2", "hwc8", "chw4", "chw16", "chw32", "dhwc8", "cdhw32",
                                     "hwc", "dla_linear", "dla_hwc4", "hwc16", "dhwc"});

const TypeInfo& info(Type type) { return types.at(static_cast<std::size_t>(type)); }

}  // namespace

std::string_view to_string(Type type) { return info(type).name; }

std::string_view to_string(Format format) { return formats.at(static_cast<std::size_t>(format)); }

std::optional<Type> parse_type(std::string_view name) {
  const auto* found = std::ranges::find(types, name, &TypeInfo::name);
  if (found == types.end()) return std::nullopt;
  return static_cast<Type>(found - types.begin());
}

std::optional<Format> parse_format(std::string_view name) {
  const auto* found = std::ranges::find(formats, name);
  if (found == formats.end()) return std::nullopt;
  return static_cast<Format>(found - formats.begin());
}

std::size_t size_of(Type type) { return info(type).size; }

bool is_float(Type type) { return info(type).kind == Kind::floating; }

bool is_integer(Type type) { return info(type).kind == Kind::signed_integer || is_unsigned(type); }

bool is_unsigned(Type type) { return info(type).kind == Kind::unsigned_integer; }

Type compute_type(Type type) { return is_float(type) && type != Type::f64 ? Type::f32 : type; }

}  // namespace netrun
