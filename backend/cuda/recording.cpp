#include "backend/cuda/recording.h"

#include <netrun/error.h>

#include <utility>

namespace netrun::backend::cuda {
namespace {

void begin_capture(CUstream stream) {
  // Relaxed, since libraries load their kernels on first use, and other threads go on with their work.
  check(driver().cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED), "record a CUDA graph");
}

void drop_capture(CUstream stream) {
  CUgraph graph = nullptr;
  if (driver().cuStreamEndCapture(stream, &graph) == CUDA_SUCCESS) driver().cuGraphDestroy(graph);
}

class GraphRecording final : public Recording {
 public:
  GraphRecording(std::shared_ptr<Context> context, std::shared_ptr<Queue> queue, std::vector<Launch> launches)
      : context_(std::move(context)), queue_(std::move(queue)), launches_(std::move(launches)) {
    const Context::Scope scope(*context_);
    begin_capture(queue_->native());
    queue_->on_interrupt = [this](const Launch& action) {
      end_segment(action);
      begin_capture(queue_->native());
    };
    try {
      launch_each();
    } catch (...) {
      queue_->on_interrupt = nullptr;
      drop_capture(queue_->native());
      throw;
    }
    queue_->on_interrupt = nullptr;
    end_segment(nullptr);
  }

  void enqueue() override {
    const Context::Scope scope(*context_);
    replay();
  }

  bool enqueue_on(void* host_stream) override {
    const Context::Scope scope(*context_);
    auto* const host = static_cast<CUstream>(host_stream);
    const bool is_one_graph = segments_.size() == 1;
    if (is_capturing(host)) {
      if (!is_one_graph) {
        throw Error(
            "this network cannot be captured in a CUDA graph: a step of it waits for data, or is a plugin "
            "that cannot be captured");
      }
      queue_->run_beside(host, [&] { launch_each(); });
      return true;
    }
    if (is_one_graph) {
      queue_->run_on(host, [&] { launch(segments_.front(), host); });
    } else {
      queue_->check_device(host);
      queue_->run_beside(host, [&] { replay(); });
    }
    return false;
  }

  double time(int replays) override {
    const Context::Scope scope(*context_);
    const auto start = record_event();
    for (int count = 0; count < replays; ++count) replay();
    const auto end = record_event();
    check(driver().cuEventSynchronize(end.get()), "run on the GPU");
    float milliseconds = 0;
    check(driver().cuEventElapsedTime(&milliseconds, start.get(), end.get()), "read the GPU's clock");
    return static_cast<double>(milliseconds) / replays;
  }

 private:
  struct Segment {
    std::shared_ptr<CUgraphExec_st> graph;
    /// Follows the graph; empty in the last segment.
    Launch action;
  };

  void end_segment(Launch action) {
    CUgraph handle = nullptr;
    check(driver().cuStreamEndCapture(queue_->native(), &handle), "record a CUDA graph");
    const auto graph = own(handle, driver().cuGraphDestroy, context_);
    CUgraphExec runnable = nullptr;
    check(driver().cuGraphInstantiate(&runnable, graph.get(), 0), "prepare a CUDA graph");
    segments_.push_back({own(runnable, driver().cuGraphExecDestroy, context_), std::move(action)});
  }

  std::shared_ptr<CUevent_st> record_event() {
    auto event = create_event(context_, CU_EVENT_DEFAULT);
    check(driver().cuEventRecord(event.get(), queue_->resume()), "record an event");
    return event;
  }

  static void launch(const Segment& segment, CUstream stream) {
    check(driver().cuGraphLaunch(segment.graph.get(), stream), "launch a CUDA graph");
  }

  void replay() {
    for (const Segment& segment : segments_) {
      launch(segment, queue_->resume());
      if (segment.action) segment.action();
    }
  }

  void launch_each() const {
    for (const Launch& each : launches_) each();
  }

  std::shared_ptr<Context> context_;
  std::shared_ptr<Queue> queue_;
  /// Kept for the host's captures, and because a library's launch owns the plan that its kernels belong to.
  std::vector<Launch> launches_;
  std::vector<Segment> segments_;
};

}  // namespace

void rehearse(CUstream stream, const Launch& launch) {
  begin_capture(stream);
  const std::unique_ptr<CUstream_st, decltype(&drop_capture)> capture(stream, drop_capture);
  launch();
}

std::unique_ptr<Recording> record_graphs(std::shared_ptr<Context> context, std::shared_ptr<Queue> queue,
                                         std::vector<Launch> launches) {
  return std::make_unique<GraphRecording>(std::move(context), std::move(queue), std::move(launches));
}

}  // namespace netrun::backend::cuda
