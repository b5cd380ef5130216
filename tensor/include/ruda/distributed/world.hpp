#pragma once

#include <span>

#include <ruda/ir/error.hpp>
#include <ruda/tensor/named.hpp>

// Data-parallel training: each process holds the whole model, and works on its own part of every batch.
namespace ruda::distributed {

/// How the processes exchange host memory. <ruda/distributed/mpi.hpp> has one. A call waits for the other ranks.
class Transport {
 public:
  Transport() = default;
  Transport(const Transport&) = delete;
  Transport& operator=(const Transport&) = delete;
  virtual ~Transport() = default;

  virtual usize rank() const = 0;
  virtual usize ranks() const = 0;

  /// Its place among the ranks of this machine.
  virtual usize local_rank() const = 0;

  virtual void broadcast(std::span<std::byte> bytes, usize root) = 0;

  /// Gives every rank the same sums, in place. The elements are `f32`, `f64` or `i64`.
  virtual void sum(std::span<std::byte> elements, DType dtype) = 0;
};

/// The processes of one job, each with a device. GPUs exchange tensors through NCCL, in the order of the client's
/// stream and with no wait for it. CPU devices use the transport. It is a handle, for one thread at a time.
///
/// Every rank must make the same calls in the same order. If names, shapes or types differ between ranks, all of them
/// throw `ArgumentError`, with nothing changed.
class World {
 public:
  /// On the device that `RUDA_DEVICE` names, else on the GPU with the number of the local rank, else on the CPU.
  explicit World(const std::shared_ptr<Transport>& transport);

  /// With no transport, this process is the only one. Throws `DeviceError` if a GPU's rank cannot load NCCL.
  explicit World(const ComputeClient& client, std::shared_ptr<Transport> transport = nullptr);

  const ComputeClient& client() const;
  usize rank() const;
  usize ranks() const;

  /// Overwrites the tensors with those of `root`.
  void broadcast(const NamedTensors& tensors, usize root = 0) const;

  /// Over the ranks, of floats, and for the sum also of `i32` and `i64`. The result has no history.
  Tensor sum(const Tensor& x) const;
  Tensor mean(const Tensor& x) const;

  /// Replaces each gradient by its mean over the ranks. A missing one counts as zeros, unless no rank has it.
  void average_gradients(const NamedTensors& parameters) const;

  /// Waits for every rank's device.
  void barrier() const;

 private:
  struct State;

  std::shared_ptr<const State> state_;
};

}  // namespace ruda::distributed
