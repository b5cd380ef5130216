#include "attention/plan.hpp"

#include <algorithm>
#include <bit>

#include <ruda/dsl/tile/pipeline.hpp>

namespace ruda::dnn::attend {
namespace {

using ir::Feature;

/// The columns of `f32` sums that a team holds throughout.
u32 summed_columns(const Plan& plan) {
  switch (plan.pass) {
    case Pass::query_gradient:
    case Pass::key_gradient: return plan.key_size;
    case Pass::key_and_value_gradients: return plan.key_size + plan.value_size;
    default: return plan.value_size;
  }
}

usize shared_bytes(const Plan& plan) {
  constexpr usize barriers = 1024;
  const usize both = plan.key_size + plan.value_size;
  const usize own = plan.pass == Pass::forward ? plan.key_size : both;
  const usize elements =
      usize{plan.rows()} * (plan.own_stages * own + plan.staged_columns) + both * plan.block * plan.stages;
  return elements * size_of(plan.dtype) + (owns_keys(plan.pass) ? sizeof(f32) * 2 * plan.block * plan.stages : 0) +
         barriers;
}

bool is_busy(const Problem& problem) {
  return problem.changes_scores() || problem.options.mask || problem.options.dropout > 0;
}

/// The longest block whose scores fit the registers beside the sums.
u32 longest_block(const Problem& problem, const Plan& plan, bool has_wgmma) {
  const u32 registers =
      plan.teams == 1 ? 255 : (has_wgmma ? (plan.teams == 2 ? 232 : 152) : 168 * 3 / (plan.teams + 1));
  const u32 spare = has_wgmma ? 24 : 56;
  // In quarters of a register for each column.
  const u32 each = (plan.pass == Pass::forward ? 3 : 4) + (is_busy(problem) ? 4 : 0);
  const u32 room = registers - std::min(registers, spare + summed_columns(plan) / 2);
  if (has_wgmma && plan.teams == 3 && plan.pass == Pass::forward && room * 4 / each >= 96) return 96;
  // Products of f32 are unrolled, and would be slow to compile.
  return std::clamp(std::bit_floor(room * 4 / each), 16U, plan.dtype == DType::f32 ? 32U : 128U);
}

void require_possible(const Problem& problem, const Plan& plan, usize room) {
  const bool is_whole = owns_keys(plan.pass) ? statistics_rows % plan.block == 0 : plan.block <= 256;
  if (plan.teams > 3 || plan.block % 16 != 0 || !is_whole || plan.stages > 8 || plan.turns > 2 ||
      (plan.stages < 2 && plan.turns == 2)) {
    refuse(problem.op,
           format("it has no tiling of {} teams, blocks of {}, {} stages and {} turns: there are up to 3 teams, a "
                  "multiple of 16 up to 256 that backward divides 128, up to 8 stages, and 2 turns with 2 stages",
                  plan.teams, plan.block, plan.stages, plan.turns));
  }
  if (shared_bytes(plan) > room) {
    refuse(problem.op,
           format("head sizes of {} and {} in {} need {} bytes of shared memory, and the device has {}",
                  problem.q.shape()[3], problem.v.shape()[3], name_of(plan.dtype), shared_bytes(plan), room));
  }
}

/// Spends what is left of shared memory, on what helps most first.
void use_spare_memory(const Problem& problem, Plan& plan, usize room) {
  const auto raise = [&](u32 Plan::* field, u32 value) {
    Plan larger = plan;
    larger.*field = value;
    if (shared_bytes(larger) <= room) plan = larger;
  };
  const bool has_bulk_copies = library::device_of(problem.client).target.has(Feature::bulk_copy);
  if (has_bulk_copies && !plan.is_plain && !plan.is_ragged) {
    for (const u32 columns : {32U, 64U, 128U}) {
      if (plan.key_size % columns == 0 && plan.value_size % columns == 0) raise(&Plan::staged_columns, columns);
    }
  }
  if (plan.pass == Pass::forward) raise(&Plan::own_stages, 2);
  for (const u32 stages : {3U, 4U}) {
    if (problem.options.tiling.stages == 0) raise(&Plan::stages, stages);
  }
  raise(&Plan::own_stages, 2);
}

KernelOptions kernel_options(const Plan& plan) {
  if (plan.pass == Pass::statistics) return {.max_units = 2 * team_size};
  KernelOptions options{.max_units = Pipeline::units(plan.teams), .min_groups = 1};
  if (plan.is_plain) options.without = {Feature::wgmma, Feature::register_limits, Feature::stmatrix};
  if (plan.is_plain || plan.is_ragged) options.without.push_back(Feature::bulk_copy);
  return options;
}

}  // namespace

Plan choose_plan(const Problem& problem, Pass pass) {
  const DeviceInfo& device = library::device_of(problem.client);
  const AttentionTiling& wanted = problem.options.tiling;
  const auto rounded = [](usize size) { return static_cast<u32>(divide_up(size, 32) * 32); };
  Plan plan{.pass = pass,
            .dtype = problem.dtype,
            .is_ragged = problem.options.ragged.has_value(),
            .is_plain = problem.options.path == blas::Path::mma_sync,
            .key_size = rounded(problem.q.shape()[3]),
            .value_size = rounded(problem.v.shape()[3]),
            .teams = statistics_rows / team_rows,
            .block = 0,
            .stages = wanted.stages != 0 ? wanted.stages : 2,
            .turns = 1,
            .own_stages = 1,
            .staged_columns = 0};
  if (pass == Pass::statistics) return plan;

  const bool has_wgmma = device.target.has(Feature::wgmma) && !plan.is_plain && plan.dtype != DType::f32;
  const usize length = (owns_keys(pass) ? problem.k : problem.q).shape()[2];
  const usize room = device.max_shared_bytes;
  u32 most_teams = length <= team_rows || (!has_wgmma && summed_columns(plan) > 128) ? 1 : 2;
  // With small heads the exponentials take as long as the products, and a third team overlaps more of them.
  const bool takes_three = has_wgmma && pass == Pass::forward && plan.value_size <= 64 && plan.key_size <= 64 &&
                           length >= 2048 && !is_busy(problem) && wanted.block == 0;
  if (takes_three) most_teams = 3;
  for (plan.teams = wanted.teams != 0 ? wanted.teams : most_teams;; --plan.teams) {
    plan.block = wanted.block != 0 ? wanted.block : longest_block(problem, plan, has_wgmma);
    while (wanted.block == 0 && plan.block > 16 && shared_bytes(plan) > room) plan.block /= 2;
    if (wanted.teams != 0 || plan.teams == 1 || shared_bytes(plan) <= room) break;
  }
  if (wanted.stages == 0 && shared_bytes(plan) > room) plan.stages = 1;
  plan.turns = wanted.turns != 0 ? wanted.turns : (has_wgmma && pass == Pass::forward && plan.stages > 1 ? 2 : 1);
  require_possible(problem, plan, room);
  use_spare_memory(problem, plan, room);
  return plan;
}

usize describe_schedule(const Problem& problem, const Plan& plan, ArgumentList& arguments) {
  const AttentionOptions& options = problem.options;
  const Shape& own = (owns_keys(plan.pass) ? problem.k : problem.q).shape();
  const usize tiles = plan.is_ragged ? own[2] / plan.rows() + problem.sequences() : divide_up(own[2], plan.rows());
  const usize all = own[0] * own[1] * tiles;
  if (all >= usize{1} << 31) refuse(problem.op, format("it has {} tiles, and at most 2^31 fit", all));

  const auto reach = [](const std::optional<usize>& window) {
    return static_cast<i32>(std::min(window.value_or(max_length), max_length));
  };
  const i32 before = reach(options.window_before);
  const i32 after = options.causal ? 0 : reach(options.window_after);
  const usize resident = library::device_of(problem.client).multiprocessors;
  const bool is_persistent = !plan.is_ragged && plan.pass != Pass::statistics;
  const bool pairs = is_persistent && all > resident && before != after;
  arguments.add(static_cast<u32>(tiles), pairs, before, after, options.aligns_ends);
  if (options.ragged) arguments.add(options.ragged->query_starts, options.ragged->key_starts);
  return is_persistent ? std::min(all, resident) : all;
}

void describe_scores(const Problem& problem, const BiasSums& bias_sums, ArgumentList& arguments, std::string& key) {
  const AttentionOptions& options = problem.options;
  const auto add = [&](char kind, const DeviceTensor& tensor) {
    const DeviceTensor whole = tensor.expand(problem.score_shape());
    key += {kind, static_cast<char>(whole.dtype()), static_cast<char>(whole.strides()[2] != 0),
            static_cast<char>(whole.strides()[3] != 0)};
    arguments.add(whole);
  };
  arguments.add(problem.scale);
  key += problem.changes_scores() ? 'c' : 'p';
  if (options.score) {
    key += options.score->function.hash().hex();
    for (const blas::EpilogueArgument& argument : options.score->arguments) {
      if (const auto* tensor = std::get_if<DeviceTensor>(&argument.value())) {
        add('a', *tensor);
        continue;
      }
      key += static_cast<char>(argument.value().index());
      std::visit([&](const auto& number) { arguments.add(number); }, argument.value());
    }
  }
  if (options.bias) add('b', *options.bias);
  if (options.mask) add('m', *options.mask);
  if (bias_sums) add('s', *bias_sums);
  if (options.dropout > 0) {
    key += 'd';
    arguments.add(static_cast<f32>(options.dropout));
    arguments.add(options.random.seed, options.random.offset);
    if (options.random.base) {
      key += 'r';
      arguments.add(*options.random.base);
    }
  }
}

void launch_pass(const Problem& problem, const Plan& plan, ArgumentList tensors, const BiasSums& bias_sums) {
  static library::Kernels<std::string> kernels;
  static_assert(std::has_unique_object_representations_v<Plan>);
  const auto bytes = std::bit_cast<std::array<char, sizeof plan>>(plan);
  std::string key(bytes.begin(), bytes.end());
  const usize groups = describe_schedule(problem, plan, tensors);
  describe_scores(problem, bias_sums, tensors, key);
  const KernelOptions options = kernel_options(plan);
  const Program& program = kernels.get(key, [&] {
    constexpr std::array names{
        "", "_statistics", "_query_gradient", "_key_gradient", "_value_gradient", "_key_and_value_gradients"};
    return trace_program(std::string("dnn.attention") + names.at(static_cast<usize>(plan.pass)), options,
                         [&](Parameters& parameters) {
      if (plan.pass == Pass::forward) return trace_forward(parameters, problem, plan);
      if (plan.pass == Pass::statistics) return trace_statistics(parameters, problem, plan);
      trace_gradients(parameters, problem, plan, bias_sums);
    });
  });
  library::launch(problem.client, program, {.groups = groups, .units = options.max_units}, tensors);
}

}  // namespace ruda::dnn::attend
