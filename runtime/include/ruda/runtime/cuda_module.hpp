#pragma once

#include <array>
#include <string_view>
#include <vector>

#include <ruda/runtime/attributes.hpp>

namespace ruda {

namespace detail {
struct FunctionState;
class ModuleState;
}  // namespace detail

/// A kernel of a `CudaModule`, which it keeps loaded. It is a handle, and any thread may use it. All the handles that a
/// module gives for one name share their settings.
class CudaFunction {
 public:
  // Moving copies, so that no function is ever empty.
  CudaFunction(const CudaFunction&) = default;
  CudaFunction& operator=(const CudaFunction&) = default;
  ~CudaFunction() = default;

  const std::string& name() const;

  /// The bytes of each parameter, which is all that a module says of it.
  std::vector<usize> parameter_sizes() const;

  /// Queues a run, or adds it to a capture, and returns at once. A `Buffer` or `DeviceTensor` passes the address of its
  /// first element, and is kept as by any launch. Anything else passes its bytes, unconverted. Throws `ArgumentError`,
  /// with nothing launched, if the grid, the device, or the number or a size of the arguments is wrong.
  template <class... Args>
  void launch(const ComputeClient& client, const Grid& grid, const Args&... arguments) const {
    launch_with(client, grid, std::array<Argument, sizeof...(Args)>{Argument(arguments)...});
  }

  /// The same, for a list that is known only at run time.
  void launch_with(const ComputeClient& client, const Grid& grid, std::span<const Argument> arguments) const;

  FunctionAttributes attributes() const;

  /// Lets launches ask for this much dynamic shared memory. At first, it and the static part may be 48 KiB together.
  void set_max_dynamic_shared_bytes(usize bytes) const;

  /// Asks that this percentage of the L1 cache be shared memory. `std::nullopt` leaves it to the driver.
  void set_shared_carveout(std::optional<u32> percent) const;

  Occupancy occupancy(Dim3 units, usize dynamic_shared_bytes = 0) const;

  /// The largest group with the highest occupancy, and as many groups as the GPU then holds at a time.
  Grid fullest_grid(usize dynamic_shared_bytes = 0) const;

 private:
  friend class CudaModule;

  explicit CudaFunction(std::shared_ptr<const detail::FunctionState> state) : state_(std::move(state)) {}

  std::shared_ptr<const detail::FunctionState> state_;
};

/// PTX, a cubin or a fatbin from another compiler, loaded on one GPU for all its clients. It is unloaded when the last
/// module, function and graph that hold it have gone and its launches have finished. Any thread may use it.
class CudaModule {
 public:
  /// Tells the three kinds by their contents, which it copies. Throws `CompileError`, with the driver's log, if they
  /// are damaged or do not suit the GPU, and `ArgumentError` on the CPU device. Needs a driver for CUDA 12.4 or later.
  static CudaModule load(const ComputeClient& client, std::span<const std::byte> image);
  static CudaModule load(const ComputeClient& client, std::string_view image) {
    return load(client, std::as_bytes(std::span(image)));
  }

  /// Also throws `FileError` if the file cannot be read.
  static CudaModule load_file(const ComputeClient& client, const std::string& path);

  // Moving copies, so that no module is ever empty.
  CudaModule(const CudaModule&) = default;
  CudaModule& operator=(const CudaModule&) = default;
  ~CudaModule() = default;

  /// Sorted, and mangled unless they were declared `extern "C"`.
  std::vector<std::string> function_names() const;

  /// Throws `ArgumentError`, which lists the names, if there is no such kernel.
  CudaFunction function(const std::string& name) const;

 private:
  explicit CudaModule(std::shared_ptr<detail::ModuleState> state) : state_(std::move(state)) {}

  std::shared_ptr<detail::ModuleState> state_;
};

}  // namespace ruda
