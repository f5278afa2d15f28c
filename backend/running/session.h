#pragma once

#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "backend/running/execution.h"
#include "backend/running/recent.h"

namespace netrun::backend {

/// Where the caller keeps an input or output.
struct Address {
  /// Null leaves the port to the session's own memory.
  void* data = nullptr;
  /// An output that each run copies from the session's memory to `data`, on the host.
  bool is_copied = false;

  auto operator<=>(const Address&) const = default;
};

/// One stream, and its recent executions by shape and addresses. They run one after another, so all of them
/// share one arena. For one thread at a time.
class Session {
 public:
  /// Throws an `Error` if the device cannot run.
  explicit Session(std::shared_ptr<Device> device);
  ~Session();
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  /// `addresses` has the inputs and then the outputs, or is empty if the session is to hold them all. The
  /// result is valid until the next call.
  Execution& bind(const std::shared_ptr<const Plan>& plan, const std::vector<Address>& addresses = {});
  /// Starts the execution that was bound last, on a stream of the host's. Returns whether that captured it.
  bool enqueue(void* host_stream);
  /// Waits, and throws a fault of what was enqueued since the last call.
  void check();

 private:
  using Key = std::pair<const Plan*, std::vector<Address>>;

  /// Memory that serves every shape.
  struct Reserve {
    Buffer buffer;
    std::size_t bytes = 0;
  };

  /// The buffer of an input that an output updates. It lasts for as long as its shape does.
  struct Kept {
    Buffer buffer;
    ir::Shape shape;
  };

  std::shared_ptr<Execution> make_execution(const std::shared_ptr<const Plan>& plan,
                                            std::vector<Address> addresses);
  Buffer take(Reserve& reserve, std::size_t bytes);
  Buffer keep(std::size_t input, const ir::Value& value);
  const Execution* find_sibling(const Plan& plan, const Buffer& arena) const;
  void keep_for_host_graph();
  void forget_oldest();
  void forget_executions();
  void collect_fault(Execution& execution);

  std::shared_ptr<Device> device_;
  std::shared_ptr<Stream> stream_;
  Reserve arena_;
  /// For the inputs and then the outputs.
  std::vector<Reserve> ports_;
  std::map<std::size_t, Kept> kept_;
  Recent<Key, std::shared_ptr<Execution>> executions_;
  /// The steps of all those executions.
  std::size_t bound_steps_ = 0;
  /// They use input memory that now belongs to a captured one.
  bool is_stale_ = false;
  std::shared_ptr<Execution> current_;
  std::set<std::shared_ptr<Execution>> unchecked_;
  /// A graph of the host's may replay these at any time, so they last as long as the session.
  std::set<std::shared_ptr<Execution>> captured_;
  /// Kept for `check`.
  std::optional<Error> fault_;
};

}  // namespace netrun::backend
