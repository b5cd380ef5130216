#pragma once

#include "attention/problem.hpp"
#include "common/argument_list.hpp"

// What the host and the kernels agree on.
#pragma GCC visibility push(hidden)
namespace ruda::dnn::attend {

/// In each, a group keeps the rows of its *own* side, and goes through those of the *other* in blocks.
enum class Pass : u8 {
  forward,
  statistics,  ///< Prepares two numbers for each query, which the passes below need.
  query_gradient,
  key_gradient,
  value_gradient,
  key_and_value_gradients,
};

constexpr bool owns_keys(Pass pass) { return pass >= Pass::key_gradient; }

/// The statistics of each sequence are padded to a multiple of this many queries.
inline constexpr u32 statistics_rows = 128;

/// All that decides a kernel's code, apart from what `describe_scores` adds.
struct Plan {
  Pass pass;
  DType dtype;
  bool is_ragged;
  bool is_plain;  ///< It does without what came after sm_80.
  u32 key_size;   ///< The head sizes, rounded up.
  u32 value_size;
  u32 teams;
  u32 block;
  u32 stages;
  u32 turns;
  u32 own_stages;
  u32 staged_columns;  ///< Of a result, on their way through shared memory. With none, it leaves directly.

  u32 rows() const { return teams * team_rows; }
};

Plan choose_plan(const Problem& problem, Pass pass);

/// Where the gradient of the bias is added up, broadcast to the scores' shape.
using BiasSums = std::optional<DeviceTensor>;

/// Each adds the arguments that its class declares. The second also adds all that decides its code.
usize describe_schedule(const Problem& problem, const Plan& plan, ArgumentList& arguments);
void describe_scores(const Problem& problem, const BiasSums& bias_sums, ArgumentList& arguments, std::string& key);

/// `tensors` are the kernel's first parameters.
void launch_pass(const Problem& problem, const Plan& plan, ArgumentList tensors, const BiasSums& bias_sums = {});

void trace_forward(Parameters& parameters, const Problem& problem, const Plan& plan);
void trace_statistics(Parameters& parameters, const Problem& problem, const Plan& plan);
void trace_gradients(Parameters& parameters, const Problem& problem, const Plan& plan, const BiasSums& bias_sums);

}  // namespace ruda::dnn::attend
#pragma GCC visibility pop
