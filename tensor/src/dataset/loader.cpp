#include <condition_variable>
#include <deque>
#include <thread>

#include <ruda/dataset/loader.hpp>
#include <ruda/ir/error.hpp>

#include "dataset/permutation.hpp"
#include "support/format.hpp"

namespace ruda::dataset {
namespace {

using detail::fail;

usize count_batches(usize samples, const LoaderOptions& options) {
  for (const auto& [name, value] : {std::pair("batch_size", options.batch_size), std::pair("ranks", options.ranks),
                                    std::pair("threads", options.threads), std::pair("prefetch", options.prefetch)}) {
    if (value == 0) fail<ArgumentError>("Loader: {} must be positive", name);
  }
  if (options.rank >= options.ranks)
    fail<ArgumentError>("Loader: there is no rank {} among {}", options.rank, options.ranks);
  const bool has_short_batch = !options.drops_last && options.ranks == 1 && samples % options.batch_size != 0;
  const usize count = samples / options.batch_size / options.ranks + (has_short_batch ? 1 : 0);
  if (count == 0) {
    fail<ArgumentError>("Loader: {} samples are too few for a batch of {}{}", samples, options.batch_size,
                        options.ranks == 1 ? "" : detail::format(" on each of {} ranks", options.ranks));
  }
  return count;
}

std::string describe(const Sample& sample) {
  std::vector<std::string> fields;
  for (const HostArray& field : sample) fields.push_back(to_string(field));
  return "{" + detail::join(fields) + "}";
}

bool stacks_on(const HostArray& a, const HostArray& b) { return a.dtype() == b.dtype() && a.shape() == b.shape(); }

/// One field of a batch, on the host.
struct Stack {
  PinnedBuffer<u8> bytes;
  DType dtype;
  Shape shape;
};

}  // namespace

class Loader::Pipeline {
 public:
  Pipeline(const ComputeClient& client, const Dataset& samples, const LoaderOptions& given)
      : dataset(samples), options(given), batches(count_batches(samples.size(), given)), client_(client) {
    for (usize i = 0; i < std::min(options.threads, options.prefetch); ++i)
      workers_.emplace_back([this](const std::stop_token& stop) { work(stop); });
  }

  std::optional<Batch> next() {
    if (position.batch == batches) {
      position = {position.epoch + 1, 0};
      return std::nullopt;
    }
    const std::shared_ptr<Job> job = take();
    ++position.batch;
    if (job->error) std::rethrow_exception(job->error);
    Batch batch;
    for (const Stack& stack : job->stacks) {
      const RawBuffer buffer = client_.empty_bytes(stack.bytes.size()).raw();
      client_.copy_bytes(stack.bytes.raw(), buffer);
      const bool is_bool = stack.dtype == DType::boolean;  // whose bytes, from a file, may be more than 1
      const Tensor field(client_, DeviceTensor(buffer, is_bool ? DType::u8 : stack.dtype, stack.shape));
      batch.push_back(is_bool ? field != 0 : field);
    }
    return batch;
  }

  void seek(const Position& to) {
    if (to.batch > batches) fail<ArgumentError>("seek: an epoch has {} batches, not {}", batches, to.batch);
    const std::lock_guard lock(mutex_);
    position = to;
    unclaimed_ = to;
    jobs_.clear();
    changed_.notify_all();
  }

  const Dataset dataset;
  const LoaderOptions options;
  const usize batches;
  Position position;

 private:
  struct Job {
    std::vector<Stack> stacks;
    std::exception_ptr error;
    bool is_done = false;
  };

  std::shared_ptr<Job> take() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return !jobs_.empty() && jobs_.front()->is_done; });
    std::shared_ptr<Job> job = std::move(jobs_.front());
    jobs_.pop_front();
    changed_.notify_all();
    return job;
  }

  void work(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (changed_.wait(lock, stop, [&] { return jobs_.size() < options.prefetch; }) && !stop.stop_requested()) {
      if (unclaimed_.batch == batches) unclaimed_ = {unclaimed_.epoch + 1, 0};
      const Position place{unclaimed_.epoch, unclaimed_.batch++};
      const std::shared_ptr<Job> job = jobs_.emplace_back(std::make_shared<Job>());
      lock.unlock();
      try {
        job->stacks = assemble(place);
      } catch (...) {
        job->error = std::current_exception();
      }
      lock.lock();
      job->is_done = true;
      changed_.notify_all();
    }
  }

  std::vector<Stack> assemble(const Position& place) const {
    const usize first = (place.batch * options.ranks + options.rank) * options.batch_size;
    const usize count = std::min(options.batch_size, dataset.size() - first);
    const Permutation order(dataset.size(), options.shuffle_seed.value_or(0), place.epoch);
    const auto index_of = [&](usize row) { return options.shuffle_seed ? order(first + row) : first + row; };

    const Sample model = dataset[index_of(0)];
    std::vector<Stack> stacks;
    for (const HostArray& field : model) {
      Shape shape{count};
      for (const usize extent : field.shape()) shape.push_back(extent);
      const usize size = Shape{count, field.bytes().size()}.element_count();
      stacks.push_back({client_.pinned<u8>(size), field.dtype(), shape});
    }
    for (usize row = 0; row < count; ++row) {
      const Sample sample = row == 0 ? model : dataset[index_of(row)];
      if (!std::ranges::equal(sample, model, stacks_on)) {
        fail<ArgumentError>("Loader: cannot stack sample {}, which is {}, on sample {}, which is {}", index_of(row),
                            describe(sample), index_of(0), describe(model));
      }
      for (usize field = 0; field < sample.size(); ++field) {
        const std::span<const std::byte> bytes = sample[field].bytes();
        if (!bytes.empty()) std::memcpy(&stacks[field].bytes[row * bytes.size()], bytes.data(), bytes.size());
      }
    }
    return stacks;
  }

  ComputeClient client_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<std::shared_ptr<Job>> jobs_;  // in the order of their batches, from `position` up to `unclaimed_`
  Position unclaimed_;
  std::vector<std::jthread> workers_;  // last, so that they end first
};

Loader::Loader(const ComputeClient& client, const Dataset& dataset, const LoaderOptions& options)
    : pipeline_(std::make_unique<Pipeline>(client, dataset, options)) {}

Loader::~Loader() = default;

std::optional<Batch> Loader::next() { return pipeline_->next(); }

Batch Loader::next_of_any_epoch() {
  std::optional<Batch> batch = next();
  return batch ? std::move(*batch) : *next();
}

usize Loader::batches_per_epoch() const { return pipeline_->batches; }
const Dataset& Loader::dataset() const { return pipeline_->dataset; }
const LoaderOptions& Loader::options() const { return pipeline_->options; }
Loader::Position Loader::position() const { return pipeline_->position; }
void Loader::seek(const Position& position) { pipeline_->seek(position); }

}  // namespace ruda::dataset
