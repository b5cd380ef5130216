#include "autotune/contest.hpp"

#include <algorithm>
#include <utility>

#include <ruda/ir/error.hpp>
#include <ruda/ir/text.hpp>

#include "access.hpp"
#include "autotune/compare.hpp"
#include "client_state.hpp"
#include "support/format.hpp"

namespace ruda::detail {
namespace {

thread_local const ClientState* surveyed = nullptr;

}  // namespace

Contest::Contest(const TunedCall& call, const AutotuneOptions& options, std::span<const std::string> names,
                 std::span<const usize> entrants)
    : call_(call),
      tolerance_(options.tolerance),
      names_(names),
      entrants_(entrants),
      stream_(call.client.new_stream()),
      scratch_(stream_, call.arguments, options.outputs) {
  for (const std::string& name : names) trials_.push_back({name, 0, "it does not accept the arguments"});
  for (const usize candidate : entrants) trials_[candidate].rejection.clear();
}

std::string Contest::survey() const {
  ClientState& state = Access::state(stream_);
  std::string hashes;
  for (const usize candidate : entrants_) {
    const auto capture = state.collect([&] {
      const ClientState* outer = std::exchange(surveyed, &state);
      try {
        submit(candidate);
      } catch (...) {
        hashes += "unfinished ";  // it fails, or waits for a result; what it launched before that still counts
      }
      surveyed = outer;
    });
    for (const auto& program : capture->programs) hashes += program->hash.hex() + ' ';
    hashes += '\n';
  }
  return hashes;
}

bool Contest::is_surveying(const ComputeClient& client) { return surveyed == &Access::state(client); }

bool Contest::attempt(usize candidate, const std::function<void()>& work) {
  std::string& rejection = trials_[candidate].rejection;
  try {
    work();
    return true;
  } catch (const std::exception& error) {
    rejection = format("it threw: {}", error.what());
    lacked_memory_ = lacked_memory_ || dynamic_cast<const OutOfMemoryError*>(&error) != nullptr;
    if (!first_error_) first_error_ = std::current_exception();
  } catch (...) {
    rejection = "it threw";
    if (!first_error_) first_error_ = std::current_exception();
  }
  // What it had launched must not be blamed on the next. A device that has failed for good ends the contest here.
  try {
    stream_.sync();
  } catch (const KernelError& error) {
    rejection += format("; also, {}", error.what());
  } catch (const DeviceError& error) {
    fail<DeviceError>("while tuning the candidate {}: {}", ir::quote(names_[candidate]), error.what());
  }
  return false;
}

bool Contest::check_results() {
  Scratch::Contents expected;
  for (const usize candidate : entrants_) {
    Scratch::Contents results;
    const bool ran = attempt(candidate, [&] {
      scratch_.reset();
      submit(candidate);
      results = scratch_.read();
    });
    if (!ran) continue;
    if (runners_.empty()) {
      expected = std::move(results);
      runners_.push_back({candidate});
      scratch_.reset();
      if (scratch_.read() == expected) return false;
    } else if (const std::string wrong = find_difference(scratch_, expected, std::move(results), tolerance_);
               !wrong.empty()) {
      trials_[candidate].rejection =
          format("it disagrees with {}: {}", ir::quote(names_[runners_.front().candidate]), wrong);
    } else {
      runners_.push_back({candidate});
    }
  }
  return true;
}

double Contest::Runner::median() const {
  std::vector<double> sorted = times;
  std::ranges::sort(sorted);
  return sorted[(sorted.size() - 1) / 2];
}

// They take turns, so that a clock that is still rising favours none.
void Contest::time_runners() {
  constexpr int min_rounds = 3;
  constexpr int max_rounds = 21;
  constexpr double budget_milliseconds = 100;
  constexpr double hopeless = 3;
  double spent = 0;
  for (int round = 0; round < max_rounds && (round < min_rounds || spent < budget_milliseconds); ++round) {
    for (Runner& runner : runners_) {
      attempt(runner.candidate, [&] {
        scratch_.reset();
        spent += runner.times.emplace_back(stream_.time_milliseconds([&] { submit(runner.candidate); }));
        trials_[runner.candidate].milliseconds = runner.median();
      });
    }
    std::erase_if(runners_, [&](const Runner& runner) { return !trials_[runner.candidate].rejection.empty(); });
    if (runners_.empty() || round + 1 < min_rounds) continue;
    const double best = std::ranges::min(runners_, {}, &Runner::median).median();
    std::erase_if(runners_, [&](const Runner& runner) { return runner.median() > hopeless * best; });
    if (runners_.size() == 1) return;
  }
}

TunedChoice Contest::run() {
  if (!check_results()) {
    const usize reference = runners_.front().candidate;
    return {reference, {names_[reference]}};
  }
  time_runners();
  if (runners_.empty()) {
    // One that was dropped only for being slow is still right.
    const auto left = std::ranges::find(trials_, "", &Tuning::Trial::rejection);
    if (left == trials_.end()) std::rethrow_exception(first_error_);
    return {static_cast<usize>(left - trials_.begin()), {left->candidate, Tuning::Source::measured, trials_}};
  }
  // Within the noise, the earliest wins, so that results seldom differ from one machine to the next.
  constexpr double noise = 1.02;
  const double best = std::ranges::min(runners_, {}, &Runner::median).median();
  const usize winner =
      std::ranges::find_if(runners_, [&](const Runner& runner) { return runner.median() <= noise * best; })->candidate;
  return {winner, {names_[winner], Tuning::Source::measured, trials_}};
}

}  // namespace ruda::detail
