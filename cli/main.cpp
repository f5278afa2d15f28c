#include <fmt/format.h>

#include <cstdio>
#include <new>
#include <system_error>

#include "cli/commands.h"

namespace {

enum Status : std::uint8_t { success = 0, failure = 1, wrong_usage = 2, internal_error = 70 };

Status report(Status status, std::string_view message) {
  fmt::print(stderr, "{}\n", message);
  return status;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const auto arguments = netrun::cli::parse_arguments({argv + 1, argv + argc});
    const bool passed = !arguments || netrun::cli::execute(*arguments);
    if (std::ferror(stdout) != 0) return report(failure, "error: cannot write to standard output");
    return passed ? success : failure;
  } catch (const netrun::cli::UsageError& error) {
    return report(wrong_usage, fmt::format("error: {}\nSee `netrun --help`.", error.what()));
  } catch (const netrun::Error& error) {
    return report(failure, error.what());
  } catch (const std::bad_alloc&) {
    return report(failure, "error: out of memory");
  } catch (const std::system_error& error) {
    return report(failure, fmt::format("error: {}", error.what()));
  } catch (const std::exception& error) {
    return report(internal_error, fmt::format("internal error: {}\nThis is a bug in netrun.", error.what()));
  }
}
