#include "cuda/stream.hpp"

#include <utility>

#include "cuda/executable.hpp"

namespace ruda::detail::cuda {
namespace {

bool is_ready(Result query) {
  if (query != error_not_ready) check(query, "running");
  return query == success;
}

class CudaEvent final : public DeviceEvent {
 public:
  explicit CudaEvent(std::shared_ptr<PrimaryContext> context) : context_(std::move(context)) {
    check(Current(*context_)->event_create(&event_, 0), "creating an event");
  }

  ~CudaEvent() override { Current(*context_)->event_destroy(event_); }

  bool is_done() const override { return is_ready(Current(*context_)->event_query(event_)); }

  void wait() const override { check(Current(*context_)->event_synchronize(event_), "running"); }

  double milliseconds_since(const DeviceEvent& start) const override {
    float milliseconds = 0;
    check(Current(*context_)->event_elapsed(&milliseconds, dynamic_cast<const CudaEvent&>(start).event_, event_),
          "timing");
    return milliseconds;
  }

  const std::string& device_id() const override { return context_->device_id(); }

  Event handle() const { return event_; }

 private:
  std::shared_ptr<PrimaryContext> context_;
  Event event_ = nullptr;
};

void order(const std::shared_ptr<PrimaryContext>& context, Stream first, Stream second) {
  if (first == second) return;
  const CudaEvent event(context);
  const Current driver(*context);
  check(driver->event_record(event.handle(), first), "ordering streams");
  check(driver->stream_wait(second, event.handle(), 0), "ordering streams");
}

}  // namespace

CudaGraph::CudaGraph(std::shared_ptr<PrimaryContext> context, std::span<const Command> commands)
    : context_(std::move(context)) {
  constexpr std::string_view doing = "building a graph";
  const Current driver(*context_);
  CudaStream scratch(context_);
  Graph graph = nullptr;
  // The relaxed mode leaves other threads free to allocate and to wait meanwhile.
  check(driver->capture_begin(scratch.handle(), capture_relaxed), doing);
  std::exception_ptr error;
  try {
    for (const Command& command : commands) command(scratch);
  } catch (...) {
    error = std::current_exception();
  }
  const Result ended = driver->capture_end(scratch.handle(), &graph);
  const std::unique_ptr<GraphTag, decltype(Api::graph_destroy)> owner(graph, driver->graph_destroy);
  if (error) std::rethrow_exception(error);
  check(ended, doing);
  check(driver->graph_instantiate(&graph_, graph, 0), doing);
}

CudaGraph::~CudaGraph() { Current(*context_)->graph_exec_destroy(graph_); }

CudaStream::CudaStream(std::shared_ptr<PrimaryContext> context) : context_(std::move(context)) {
  check(Current(*context_)->stream_create(&own_, stream_non_blocking), "creating a stream");
  stream_ = own_;
}

CudaStream::~CudaStream() {
  if (own_ == nullptr) return;
  const Current driver(*context_);
  driver->stream_synchronize(own_);
  driver->stream_destroy(own_);
}

void CudaStream::redirect(Stream other) {
  const std::scoped_lock lock(handle_mutex_);
  order(context_, std::exchange(stream_, other), other);
}

void CudaStream::follow(Stream other) {
  const std::scoped_lock lock(handle_mutex_);
  order(context_, other, stream_);
}

void CudaStream::lead(Stream other) {
  const std::scoped_lock lock(handle_mutex_);
  order(context_, stream_, other);
}

void CudaStream::download(std::span<std::byte> bytes, u64 from) {
  check(Current(*context_)->copy_to_host(bytes.data(), from, bytes.size(), stream_), "running or copying from it");
  synchronize();
}

void CudaStream::copy(u64 to, u64 from, usize size) {
  check(Current(*context_)->copy(to, from, size, stream_), "copying");
}

void CudaStream::fill(u64 to, u8 value, usize size) {
  check(Current(*context_)->fill(to, value, size, stream_), "filling memory");
}

void CudaStream::launch(const Executable& executable, const Grid& grid, std::span<const std::byte> arguments) {
  static_cast<const CudaExecutable&>(executable).launch(stream_, grid, arguments);
}

std::shared_ptr<DeviceEvent> CudaStream::record() {
  auto event = std::make_shared<CudaEvent>(context_);
  const std::scoped_lock lock(handle_mutex_);
  check(Current(*context_)->event_record(event->handle(), stream_), "recording an event");
  return event;
}

void CudaStream::wait(const DeviceEvent& event) {
  check(Current(*context_)->stream_wait(stream_, dynamic_cast<const CudaEvent&>(event).handle(), 0),
        "ordering streams");
}

void CudaStream::replay(const DeviceGraph& graph) {
  check(Current(*context_)->graph_launch(static_cast<const CudaGraph&>(graph).handle(), stream_), "replaying a graph");
}

bool CudaStream::is_idle() {
  const std::scoped_lock lock(handle_mutex_);
  return is_ready(Current(*context_)->stream_query(stream_));
}

void CudaStream::synchronize() { check(Current(*context_)->stream_synchronize(stream_), "running"); }

}  // namespace ruda::detail::cuda
