#pragma once

#include <ruda/dataset/dataset.hpp>
#include <ruda/ir/error.hpp>

namespace ruda::dataset {

struct LoaderOptions {
  usize batch_size = 1;

  /// With a seed, each epoch has an order of its own.
  std::optional<u64> shuffle_seed{};

  /// Whether to leave out an epoch's last batch if it would be short.
  bool drops_last = false;

  /// For data-parallel training: this loader gives part `rank` of each batch of `ranks * batch_size` samples. With
  /// several ranks a short batch is always left out.
  usize rank = 0;
  usize ranks = 1;

  usize threads = 2;

  /// How many batches may be ready or under way.
  usize prefetch = 4;
};

/// One tensor for each field of the samples, which are stacked along a new first axis.
using Batch = std::vector<Tensor>;

/// Makes batches on its own threads, in pinned memory. They are the same for any number of threads. One thread at a
/// time may call it.
class Loader {
 public:
  /// With the dataset and the options, this decides all batches to come.
  struct Position {
    u64 epoch = 0;
    u64 batch = 0;  ///< How many of the epoch's have been given.

    friend bool operator==(const Position&, const Position&) = default;
  };

  /// Throws `ArgumentError` if an epoch would have no batch.
  Loader(const ComputeClient& client, const Dataset& dataset, const LoaderOptions& options = {});
  Loader(const Loader&) = delete;
  Loader& operator=(const Loader&) = delete;
  ~Loader();

  /// Submits the copy of the next batch to the client, and does not wait for that. It gives nothing once at the end of
  /// each epoch. What making the batch threw is thrown here, and the call after it goes on with the next batch.
  std::optional<Batch> next();

  /// As `next`, but it passes from one epoch to another.
  Batch next_of_any_epoch();

  usize batches_per_epoch() const;
  const Dataset& dataset() const;
  const LoaderOptions& options() const;

  Position position() const;
  void seek(const Position& position);

 private:
  class Pipeline;

  std::unique_ptr<Pipeline> pipeline_;
};

}  // namespace ruda::dataset
