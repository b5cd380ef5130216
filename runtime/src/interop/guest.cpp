// Work that runs on another library's stream, or becomes part of its graph.
#include <ruda/ir/error.hpp>

#include "deferral.hpp"
#include "interop/foreign.hpp"
#include "loan.hpp"
#include "support/format.hpp"

namespace ruda {
namespace {

using namespace detail;

constexpr std::string_view call = "submit_to_stream";

/// During a capture, the driver by default refuses calls such as allocations even for other streams.
class RelaxedCapture {
 public:
  explicit RelaxedCapture(const cuda::PrimaryContext& context) : driver_(context) {
    cuda::check(driver_->exchange_capture_mode(&mode_), "joining a capture");
  }

  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { driver_->exchange_capture_mode(&mode_); }

 private:
  cuda::Current driver_;
  int mode_ = cuda::capture_relaxed;
};

/// Null unless the stream is being captured.
cuda::Graph graph_under_capture(cuda::Stream stream) {
  int status = 0;
  cuda::Graph graph = nullptr;
  cuda::check(cuda::api().capture_info(stream, &status, nullptr, &graph, nullptr, nullptr, nullptr),
              "looking up a stream");
  if (status != cuda::capture_none && status != cuda::capture_active)
    fail<ArgumentError>("{}: the stream's capture has already failed", call);
  return status == cuda::capture_active ? graph : nullptr;
}

/// Keeps `owner` until the graph, what is made from it, and their launches have all gone.
void keep_with(cuda::Graph graph, std::shared_ptr<const void> owner) {
  using Held = std::shared_ptr<const void>;
  // The driver must not be called from here.
  const auto release = [](void* held) { release_later(std::move(*std::unique_ptr<Held>(static_cast<Held*>(held)))); };
  auto held = std::make_unique<Held>(std::move(owner));
  cuda::UserObject object = nullptr;
  cuda::check(cuda::api().user_object_create(&object, held.get(), release, 1, cuda::user_object_no_sync),
              "joining a capture");
  std::ignore = held.release();
  cuda::check(cuda::api().graph_retain(graph, object, 1, cuda::user_object_move), "joining a capture");
}

}  // namespace

void submit_to_stream(const ComputeClient& client, CUstream_st* stream, const std::function<void()>& submit) {
  ClientState& state = Access::state(client);
  cuda::CudaStream& own = gpu_queue(call, state);
  state.refuse_in_capture(call);
  require_recent_driver(call, client.device());
  const RelaxedCapture relaxed(*own.context());
  cuda::CudaStream theirs(own.context(), checked_stream(call, own, stream));
  const cuda::Graph graph = graph_under_capture(theirs.handle());
  state.throw_reported();
  const std::shared_ptr<const Capture> work = collect_work(client, submit);

  if (graph == nullptr) {
    for (const std::function<void()>& prelude : work->preludes) prelude();
    own.lead(theirs.handle());
    // Even after a failure, the client's stream must follow what has been submitted, which uses its memory.
    std::exception_ptr error;
    try {
      state.submit_elsewhere(*work, theirs);
    } catch (...) {
      error = std::current_exception();
    }
    own.follow(theirs.handle());
    if (error) std::rethrow_exception(error);
    return state.note_submitted(*work);
  }
  if (!work->preludes.empty()) {
    fail<ArgumentError>("{}: another library's graph would repeat a Generator's numbers; draw them outside the capture",
                        call);
  }
  // A graph cannot wait for what was submitted outside it.
  state.sync();
  keep_with(graph, std::make_shared<std::pair<ComputeClient, decltype(work)>>(client, work));
  state.submit_elsewhere(*work, theirs);
}

}  // namespace ruda
