// ruFFT against cuFFT.

#include <cmath>

#include <ruda/rublas/vector.hpp>
#include <ruda/rufft/transform.hpp>
#include <ruda/runtime/interop.hpp>

#include "harness/bench.hpp"
#include "peers/cufft.hpp"
#include "support/format.hpp"

namespace bench {
namespace {

enum Kind : u8 { complex_to_complex, real_to_complex, complex_to_real };

/// A batch of transforms over the last axes.
struct Problem {
  std::vector<long long> lengths;
  usize kind = complex_to_complex;
  bool is_double = false;
  usize batch = 0;

  usize points() const { return Shape(lengths).element_count(); }
  DType real() const { return is_double ? DType::f64 : DType::f32; }
  Element element() const { return is_double ? Element::f64 : Element::f32; }

  DeviceTensor make(const ComputeClient& client, usize copies, bool is_spectrum) const {
    Shape shape{copies, batch};
    for (const long long& length : lengths)
      shape.push_back(is_spectrum && kind != complex_to_complex && &length == &lengths.back() ? length / 2 + 1
                                                                                              : length);
    const bool is_complex = is_spectrum || kind == complex_to_complex;
    return client.empty_tensor(shape, !is_complex ? real() : (is_double ? DType::complex128 : DType::complex64));
  }

  peers::Fourier plan(usize of_kind) const {
    constexpr std::array types{CUFFT_C2C, CUFFT_R2C, CUFFT_C2R, CUFFT_Z2Z, CUFFT_D2Z, CUFFT_Z2D};
    return {types.at(of_kind + (is_double ? 3 : 0)), lengths, batch};
  }

  friend bool operator==(const Problem&, const Problem&) = default;
};

void* address(const DeviceTensor& tensor) {
  return reinterpret_cast<void*>(tensor.address());  // NOLINT(performance-no-int-to-ptr)
}

usize count_reals(const DeviceTensor& tensor) { return tensor.element_count() * (is_complex(tensor.dtype()) ? 2 : 1); }

/// The same numbers in each of its copies, and for each precision.
DeviceTensor random_signals(const ComputeClient& client, const Problem& problem, usize copies) {
  DeviceTensor signals = problem.make(client, copies, false);
  client.sync();
  fill_random(problem.element(), address(signals), count_reals(signals), 1, count_reals(signals) / copies);
  return signals;
}

DeviceTensor spectra_of(const ComputeClient& client, const Problem& problem, const DeviceTensor& signals) {
  const usize copies = signals.shape()[0];
  DeviceTensor spectra = problem.make(client, copies, true);
  client.sync();
  const peers::Fourier forward = problem.plan(std::min<usize>(problem.kind, real_to_complex));
  for (usize i = 0; i < copies; ++i) forward(address(signals.select(0, i)), address(spectra.select(0, i)));
  sync_device();
  return spectra;
}

/// A problem's data and its peer, which are kept while only the tiling changes.
struct Data {
  Data(const ComputeClient& client, const Problem& of)
      : problem(of),
        copies(std::min<usize>(1 + (beyond_cache_bytes - 1) / (of.points() * of.batch * size_of(of.real()) * 2), 64)),
        inputs(make_inputs(client)),
        peer_inputs(of.kind == complex_to_real ? make_inputs(client) : inputs),
        output(of.make(client, 1, of.kind != complex_to_real).select(0, 0)),
        reference(make_reference(client)),
        peer(of.plan(of.kind)) {}

  DeviceTensor make_inputs(const ComputeClient& client) const {
    const DeviceTensor signals = random_signals(client, problem, copies);
    return problem.kind == complex_to_real ? spectra_of(client, problem, signals) : signals;
  }

  DeviceTensor make_reference(const ComputeClient& client) const {
    Problem wide = problem;
    wide.is_double = true;
    const DeviceTensor signal = random_signals(client, wide, 1);
    if (problem.kind != complex_to_real) return spectra_of(client, wide, signal);
    blas::scal(client, static_cast<f64>(problem.points()), signal.reshape({signal.element_count()}));
    return signal;
  }

  Problem problem;
  usize copies;
  DeviceTensor inputs;
  DeviceTensor peer_inputs;  ///< It may overwrite a half spectrum.
  DeviceTensor output;
  DeviceTensor reference;
  peers::Fourier peer;
  bool has_checked_peer = false;
};

Data& data_for(Bench& bench, const Problem& problem) {
  using Kept = std::shared_ptr<Data>;
  if (const Kept* last = std::any_cast<Kept>(&bench.kept); last != nullptr && (*last)->problem == problem)
    return **last;
  bench.kept.reset();
  return *bench.kept.emplace<Kept>(std::make_shared<Data>(bench.client, problem));
}

double check(const ComputeClient& client, const Data& data, const char* side, const Call& call) {
  client.fill_bytes(data.output.storage(), 0xff);  // NaNs
  client.sync();
  call();
  client.sync();
  const double error = relative_error(data.problem.element(), address(data.output),
                                      static_cast<const double*>(address(data.reference)), count_reals(data.output));
  require_within(side, error, data.problem.is_double ? 1e-14 : 4e-6);
  return error;
}

Result measure(Bench& bench, Problem problem, usize log_total, Rounds rounds = {}) {
  if (log_total > 32 || problem.points() == 0 || problem.kind > complex_to_real)
    throw std::runtime_error("log_total is at most 32, a length at least 1, and kind at most 2");
  problem.batch = std::max<usize>((usize{1} << log_total) / problem.points(), 1);
  // cuFFT wants each copy of the reals aligned as complex numbers are.
  if (problem.kind != complex_to_complex) problem.batch += problem.batch * problem.points() % 2;
  const ComputeClient& client = bench.client;

  const auto choice = [&](const char* name) { return static_cast<u32>(std::min<usize>(bench[name], ~u32{0})); };
  fft::Options options{.axes = {}, .tiling = {choice("radix"), choice("lines"), choice("points"), choice("slab")}};
  for (usize i = 1; i <= problem.lengths.size(); ++i) options.axes.push_back(static_cast<int>(i));
  Data& data = data_for(bench, problem);
  if (problem.kind == complex_to_real) options.norm = fft::Norm::forward;  // cuFFT never scales.
  const auto transform = std::array{fft::fft_into, fft::rfft_into, fft::irfft_into}.at(problem.kind);
  const auto ours = [&](usize i) { transform(client, data.inputs.select(0, i % data.copies), data.output, options); };
  const auto theirs = [&](usize i) {
    data.peer(address(data.peer_inputs.select(0, i % data.copies)), address(data.output));
  };

  const double error = check(client, data, "our", [&] { ours(0); });
  if (!std::exchange(data.has_checked_peer, true)) check(client, data, "the peer's", [&] { theirs(0); });

  const usize before = client.memory_usage().used_bytes;
  const Graph one_call = client.capture([&] { ours(0); });
  bench.label =
      detail::format("{} of {} {}, scratch {} and {} MiB", problem.batch, detail::join(problem.lengths, "x"),
                     std::array{"c2c", "r2c", "c2r"}.at(problem.kind) + std::string(problem.is_double ? " f64" : ""),
                     (client.memory_usage().used_bytes - before) >> 20, data.peer.workspace_bytes() >> 20);

  // Short calls are replayed from a graph, and each reads another copy of the input.
  const bool replays = data.copies > 2;
  const usize calls = replays ? std::max<usize>(data.copies, 24) : calls_per_round;
  const auto all_of = [calls](const auto& call) -> Call {
    return [calls, &call] {
      for (usize i = 0; i < calls; ++i) call(i);
    };
  };
  const auto round = [&](cudaStream_t stream, const Call& submit, const Call& first) -> Round {
    return [=] {
      replays ? evict_cache(stream) : first();
      return stream_milliseconds(stream, submit) / static_cast<double>(calls);
    };
  };
  const Call our_calls = !replays ? all_of(ours) : [graph = client.capture(all_of(ours))] { graph.replay(); };
  const Call their_calls = replays ? capture_peer(all_of(theirs)) : all_of(theirs);
  check(client, data, "our", our_calls);
  Result result = alternate(client, round(cuda_stream(client), our_calls, [&] { ours(1); }),
                            round(peer_stream(), their_calls, [&] { theirs(1); }), rounds);
  result.rel_error = error;
  result.bytes = data.inputs.storage().size_bytes() / data.copies + data.output.storage().size_bytes();
  return result;
}

Settings with_tiling(Settings settings) {
  settings.insert({{"log_total", 26}, {"radix", 0}, {"lines", 0}, {"points", 0}, {"slab", 0}});
  return settings;
}

Register length_row(usize length, double must, double goal) {
  const auto measure_settings = [](Bench& bench) {
    Problem problem{.lengths = {}, .kind = bench["kind"], .is_double = bench["f64"] != 0};
    for (const char* name : {"k", "m", "n"}) {
      if (bench[name] != 1 || *name == 'n') problem.lengths.push_back(static_cast<long long>(bench[name]));
    }
    return measure(bench, problem, bench["log_total"]);
  };
  const Settings sizes{{"k", 1}, {"m", 1}, {"n", length}, {"kind", 0}, {"f64", 0}};
  return Register({"fft." + std::to_string(length), "cuFFT", must, goal, with_tiling(sizes), measure_settings, true});
}

[[maybe_unused]] const std::array length_rows{length_row(1024, 0.9, 1.02), length_row(4096, 0.9, 1.02),
                                              length_row(1000, 0.75, 1.0), length_row(1 << 20, 0.75, 1.15)};

/// The length of a single transform of all the points.
constexpr long long all_points = 0;

std::vector<Problem> sweep_problems() {
  std::vector<Problem> all;
  const auto add = [&](Kind kind, bool is_double, std::initializer_list<long long> lengths) {
    for (const long long length : lengths) all.push_back({{length}, kind, is_double});
  };
  add(complex_to_complex, false, {8, 32, 128, 512, 1024, 2048, 4096, 8192, 16384, 32768, all_points});
  add(complex_to_complex, false, {100, 1000, 1023, 1025, 2010, 2187, 4095, 4097, 15616, 17152, 60000});
  add(complex_to_complex, false, {19, 31, 61, 97, 127, 257, 1009, 4099, 10007, 65521});  // Primes.
  add(complex_to_complex, true, {128, 1000, 1009, 1024, 4096, 8192, all_points});
  for (const Kind kind : {real_to_complex, complex_to_real}) {
    add(kind, false, {64, 1000, 1001, 1024, 8192, all_points});
    add(kind, true, {1024});
  }
  for (const Kind kind : {complex_to_complex, real_to_complex, complex_to_real}) {
    all.push_back({{256, 256}, kind});
    all.push_back({{32, 32, 32}, kind});
    all.push_back({{1080, 1920}, kind});
  }
  all.push_back({{2048, 2048}});
  all.push_back({{256, 256}, complex_to_complex, true});
  return all;
}

Result measure_case(Bench& bench) {
  const std::vector<Problem> problems = sweep_problems();
  if (bench["case"] >= problems.size()) throw std::runtime_error("case is below " + std::to_string(problems.size()));
  Problem problem = problems[bench["case"]];
  if (problem.lengths[0] == all_points) problem.lengths[0] = 1LL << std::min<usize>(bench["log_total"], 32);
  return measure(bench, problem, bench["log_total"], {.warm_up = 1, .timed = 5});
}

const Register sweep_row{{"sweep.fft", "cuFFT", 0.7, 1.0, with_tiling({{"case", 0}, {"log_total", 22}}), measure_case,
                          true, sweep_problems().size()}};

}  // namespace
}  // namespace bench
