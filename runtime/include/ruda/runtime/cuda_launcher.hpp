#pragma once

#include <functional>

#include <ruda/launcher.h>
#include <ruda/runtime/client.hpp>
#include <ruda/runtime/grid.hpp>

namespace ruda {
namespace detail {

struct ProgramState;

/// Work that other code submits to a GPU's stream, under a name for errors and timelines.
class OutsideWork {
 public:
  struct Use {
    RawBuffer buffer;
    bool is_written = false;
  };

  explicit OutsideWork(std::string name);

  /// Calls `launch` now, or when the capture ends, with the GPU's context current. It gives a CUDA error code, and
  /// must not use the client. With no groups it is not called.
  void submit(const ComputeClient& client, const Grid& grid, const std::vector<Use>& uses,
              std::function<int(const RudaLaunch&)> launch) const;

 private:
  std::shared_ptr<const ProgramState> stand_in_;
};

/// What a caller gives for a launcher's parameter of type `P`.
template <class P>
struct LauncherArgument {
  static_assert(std::is_trivially_copyable_v<P> && !std::is_pointer_v<P>,
                "ruda: a launcher takes values, and device memory as a DeviceSpan, RudaBuffer or RudaConstBuffer");

  using Given = P;
};

template <class Descriptor, bool IsWritten, class Element = void>
struct LauncherBuffer {
  struct Given {
    template <class T>
      requires std::is_void_v<Element> || std::is_same_v<T, Element>
    Given(const Buffer<T>& buffer)
        : use{buffer.raw(), IsWritten}, descriptor{static_cast<T*>(host_pointer(buffer.raw())), buffer.size()} {}

    OutsideWork::Use use;
    Descriptor descriptor;
  };
};

template <>
struct LauncherArgument<RudaBuffer> : LauncherBuffer<RudaBuffer, true> {};
template <>
struct LauncherArgument<RudaConstBuffer> : LauncherBuffer<RudaConstBuffer, false> {};
template <class T>
struct LauncherArgument<DeviceSpan<T>> : LauncherBuffer<DeviceSpan<T>, !std::is_const_v<T>, std::remove_const_t<T>> {};

}  // namespace detail

/// A launcher of <ruda/launcher.h>, to be used like a kernel: its work is ordered on the client's stream, can be
/// captured, and keeps its buffers from being reused. Its accesses are not checked. Any thread may use it.
template <class Status, class... Parameters>
class CudaLauncher {
  static_assert(sizeof(Status) == sizeof(int), "ruda: a launcher returns a cudaError_t, or that as an int");

 public:
  CudaLauncher(std::string name, Status (*function)(RudaLaunch, Parameters...))
      : work_(std::move(name)), function_(function) {}

  /// Never waits. Throws `ArgumentError`, with nothing launched, for an impossible grid, a buffer of another device, or
  /// the CPU device, and `DeviceError` if the launcher returns an error. A capture throws that at its end.
  void launch(const ComputeClient& client, const Grid& grid,
              const typename detail::LauncherArgument<Parameters>::Given&... arguments) const {
    std::vector<detail::OutsideWork::Use> uses;
    work_.submit(client, grid, uses,
                 [function = function_, ... values = take<Parameters>(arguments, uses)](const RudaLaunch& launch) {
      return static_cast<int>(function(launch, values...));
    });
  }

 private:
  template <class P, class Given>
  static P take(const Given& given, std::vector<detail::OutsideWork::Use>& uses) {
    if constexpr (std::is_same_v<P, Given>) {
      return given;
    } else {
      uses.push_back(given.use);
      return given.descriptor;
    }
  }

  detail::OutsideWork work_;
  Status (*function_)(RudaLaunch, Parameters...);
};

}  // namespace ruda
