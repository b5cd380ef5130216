#pragma once

#include <any>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include <ruda/dsl/dsl.hpp>

#include "harness/cuda.hpp"
#include "harness/timing.hpp"

namespace bench {

using namespace ruda;

/// A row's tunable numbers, by name.
using Settings = std::map<std::string, usize>;

/// The device pointer that peers take.
template <class T>
T* pointer(const Buffer<T>& buffer) {
  return reinterpret_cast<T*>(buffer.raw().address());  // NOLINT(performance-no-int-to-ptr)
}

/// What both sides must produce.
struct Expected {
  Buffer<f32> output;
  Buffer<f64> reference;
  double tolerance = 1e-6;
};

struct Result {
  double ms = 0;
  double peer_ms = 0;
  double rel_error = 0;
  usize bytes = 0;  ///< The least that one call reads and writes, for rows that memory bounds.
};

/// Throws unless the error of `side`, "our" or "the peer's", is within the tolerance.
void require_within(const char* side, double error, double tolerance);

struct Rounds {
  int warm_up = 2;
  int timed = 21;
};

/// Runs the sides in turn, and takes the medians.
Result alternate(const ComputeClient& client, const Round& our_round, const Round& peer_round, Rounds rounds = {});

/// The device's time for what `submit` gives to `stream`. It waits.
double stream_milliseconds(cudaStream_t stream, const Call& submit);

/// Collects what `submit` gives to `peer_stream()` in a graph. The result replays it.
Call capture_peer(const Call& submit);

/// What a row works with. Each side of a comparison is checked as it is made, so a wrong result has no time.
class Bench {
 public:
  Bench(const ComputeClient& on, Settings settings) : client(on), settings_(std::move(settings)) {}

  usize operator[](const std::string& setting) const { return settings_.at(setting); }

  /// Fresh random numbers in [-1, 1).
  Buffer<f32> random(usize count) const;

  /// Poisons the output, runs `call`, and throws unless the output is then the reference.
  void check_ours(const Expected& expected, const Call& call);
  void check_peer(const Expected& expected, const Call& call) const;

  /// Checks a call that submits work to `client`, or to `peer_stream()`, and times it with device events.
  Round ours(const Expected& expected, const Call& call);
  Round peer(const Expected& expected, const Call& call) const;

  /// Warms both sides up, runs them in turn, and takes the medians. Throws if our side was never checked.
  Result compare(const Round& our_round, const Round& peer_round, usize bytes = 0) const;

  const ComputeClient client;

  /// What a row leaves here, it finds again with its next settings.
  std::any kept;

  /// What is being measured, if the settings do not tell.
  std::string label;

 private:
  double check(const char* side, const Expected& expected, const Call& call) const;

  Settings settings_;
  double rel_error_ = -1;
};

/// A "file.function" of peers/pytorch/, made with `arguments`. It runs in the process that started this one.
Round torch_peer(const std::string& name, const std::vector<usize>& arguments);

/// One line of the table. `must` and `goal` are the peer's time over ours.
struct Row {
  std::string id;
  std::string peer;
  double must;
  double goal;
  Settings defaults;
  std::function<Result(Bench&)> measure;
  bool shares_process = false;  ///< With its neighbours that do, which saves loading the peer and compiling again.
  usize cases = 0;  ///< If not 0, the setting `case` takes each value below this, and the ratios are summed up.
};

std::map<std::string, Row>& rows();

/// Adds a row. Define one at namespace scope.
struct Register {
  explicit Register(const Row& row) { rows().emplace(row.id, row); }
};

}  // namespace bench
