#include <doctest/doctest.h>

#include "ir/location.h"

namespace netrun::ir {
namespace {

TEST_CASE("a diagnostic shows the line, a caret that counts code points, and the calls") {
  const auto source =
      std::make_shared<const Source>(Source{"a.net", "\xEF\xBB\xBF\ts = \"é\" + q\r\ny = f(x)\r\n"});
  const auto call = std::make_shared<const Location>(Location{.source = source, .line = 2, .column = 5});
  const Location where{.source = source, .line = 1, .column = 12, .layer = "f", .caller = call};
  CHECK(to_string(diagnose(where, "unknown name")) ==
        "a.net:1:12: error: unknown name\n"
        "  \ts = \"é\" + q\n"
        "  \t          ^\n"
        "  note: in f, called at a.net:2:5");
}

TEST_CASE("a diagnostic leaves out the place that it lacks") {
  CHECK(to_string(diagnose({}, "no GPU")) == "error: no GPU");
  CHECK(to_string({.severity = Diagnostic::Severity::warning, .message = "old", .file = "a.engine"}) ==
        "a.engine: warning: old");
}

}  // namespace
}  // namespace netrun::ir
