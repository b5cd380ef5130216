#pragma once

#include <mutex>

#include "backend.hpp"
#include "cuda/driver.hpp"

namespace ruda::detail::cuda {

class CudaGraph final : public DeviceGraph {
 public:
  CudaGraph(std::shared_ptr<PrimaryContext> context, std::span<const Command> commands);
  ~CudaGraph() override;

  GraphExec handle() const { return graph_; }

 private:
  std::shared_ptr<PrimaryContext> context_;
  GraphExec graph_ = nullptr;
};

class CudaStream final : public DeviceStream {
 public:
  explicit CudaStream(std::shared_ptr<PrimaryContext> context);

  /// Only a way to submit to a stream of other code.
  CudaStream(std::shared_ptr<PrimaryContext> context, Stream other) : context_(std::move(context)), stream_(other) {}

  ~CudaStream() override;

  void download(std::span<std::byte> bytes, u64 from) override;
  void copy(u64 to, u64 from, usize size) override;
  void fill(u64 to, u8 value, usize size) override;
  void launch(const Executable& executable, const Grid& grid, std::span<const std::byte> arguments) override;
  void replay(const DeviceGraph& graph) override;
  std::shared_ptr<DeviceEvent> record() override;
  void wait(const DeviceEvent& event) override;
  bool is_idle() override;
  void synchronize() override;

  Stream handle() const { return stream_; }
  const std::shared_ptr<PrimaryContext>& context() const { return context_; }

  /// Sends later work to a stream of other code, or back to our own, behind the work so far. So the events and tickets
  /// of this object outlast the other stream. No thread may be submitting work meanwhile.
  void redirect(Stream other);
  void restore() { redirect(own_); }

  /// Holds this stream back behind the work that `other` has now, or the reverse.
  void follow(Stream other);
  void lead(Stream other);

 private:
  std::shared_ptr<PrimaryContext> context_;
  Stream own_ = nullptr;
  Stream stream_ = nullptr;
  std::mutex handle_mutex_;  // for the calls that a thread makes on a stream that is not its own
};

}  // namespace ruda::detail::cuda
