#pragma once

#include <algorithm>
#include <exception>

#include <mpi.h>

#include <ruda/distributed/world.hpp>

// This is compiled with your program, against its own MPI, so the library itself needs none.
namespace ruda::distributed {

/// The ranks of a communicator, of which it makes a copy. Failures of MPI are `DeviceError`s.
class MpiTransport final : public Transport {
 public:
  /// If MPI has not been initialised, this does so, and then also finalises it.
  explicit MpiTransport(MPI_Comm processes = MPI_COMM_WORLD) {
    int was_initialised = 0;
    check(MPI_Initialized(&was_initialised));
    finalises_ = was_initialised == 0;
    int granted = 0;
    if (finalises_) check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &granted));
    check(MPI_Comm_dup(processes, &own_));
    check(MPI_Comm_set_errhandler(own_, MPI_ERRORS_RETURN));
    check(MPI_Comm_rank(own_, &rank_));
    check(MPI_Comm_size(own_, &ranks_));
    MPI_Comm machine = MPI_COMM_NULL;
    check(MPI_Comm_split_type(own_, MPI_COMM_TYPE_SHARED, rank_, MPI_INFO_NULL, &machine));
    check(MPI_Comm_rank(machine, &local_rank_));
    check(MPI_Comm_free(&machine));
  }

  MpiTransport(const MpiTransport&) = delete;
  MpiTransport& operator=(const MpiTransport&) = delete;

  /// While an exception leaves, the other ranks may be waiting for this one. So it ends without them, and `mpirun`
  /// then stops the job.
  ~MpiTransport() override {
    int has_ended = 0;
    MPI_Finalized(&has_ended);
    if (has_ended != 0 || std::uncaught_exceptions() != 0) return;
    MPI_Comm_free(&own_);
    if (finalises_) MPI_Finalize();
  }

  usize rank() const override { return static_cast<usize>(rank_); }
  usize ranks() const override { return static_cast<usize>(ranks_); }
  usize local_rank() const override { return static_cast<usize>(local_rank_); }

  void broadcast(std::span<std::byte> bytes, usize root) override {
    in_pieces(bytes,
              [&](void* data, int size) { return MPI_Bcast(data, size, MPI_BYTE, static_cast<int>(root), own_); });
  }

  void sum(std::span<std::byte> elements, DType dtype) override {
    MPI_Datatype type = dtype == DType::f32 ? MPI_FLOAT : (dtype == DType::f64 ? MPI_DOUBLE : MPI_INT64_T);
    in_pieces(elements, [&](void* data, int size) {
      return MPI_Allreduce(MPI_IN_PLACE, data, size / static_cast<int>(size_of(dtype)), type, MPI_SUM, own_);
    });
  }

 private:
  static void check(int status) {
    if (status == MPI_SUCCESS) return;
    std::string text(MPI_MAX_ERROR_STRING, '\0');
    int length = 0;
    MPI_Error_string(status, text.data(), &length);
    throw DeviceError("MPI failed: " + text.substr(0, static_cast<usize>(length)));
  }

  /// MPI counts in an `int`.
  template <class Call>
  static void in_pieces(std::span<std::byte> bytes, const Call& call) {
    constexpr usize piece = usize{1} << 30;
    for (usize at = 0; at < bytes.size(); at += piece)
      check(call(&bytes[at], static_cast<int>(std::min(piece, bytes.size() - at))));
  }

  MPI_Comm own_ = MPI_COMM_NULL;
  int rank_ = 0;
  int ranks_ = 1;
  int local_rank_ = 0;
  bool finalises_ = false;
};

/// The processes that `mpirun` has started, or without it this one alone.
inline World mpi_world() { return World(std::make_shared<MpiTransport>()); }

}  // namespace ruda::distributed
