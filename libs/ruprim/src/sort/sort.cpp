#include <ruda/ruprim/copy.hpp>

#include <algorithm>
#include <numeric>

#include "sort/job.hpp"

namespace ruda::prim {
namespace {

using namespace sorting;

/// What a caller asks for.
struct Request {
  std::string_view op;
  ItemTensor keys;
  std::optional<ItemTensor> sorted_keys{};
  std::optional<ItemTensor> values{};
  std::optional<ItemTensor> sorted_values{};  ///< The indices, if there are no values.
};

bool is_index_type(DType dtype) { return is_integer(dtype) && size_of(dtype) >= 4; }

void check_tensors(const ComputeClient& client, const Request& request, usize largest_index) {
  const auto& [op, keys, sorted_keys, values, sorted_values] = request;
  const std::string_view second_output = values ? "the sorted values" : "the indices";
  const auto require_like = [&, op = op](std::string_view name, const ItemTensor& items, const ItemTensor& model,
                                         const ItemType& type) {
    if (items.shape() == model.shape() && items.type() == type) return;
    refuse(op, format("{} are {}, but must be {}{} to match {}", name, to_string(items), to_string(type),
                      to_string(model.shape()), to_string(model)));
  };
  require_on(client, op, "the keys", keys.words());
  if (values) {
    require_like("the values", *values, keys, values->type());
    require_on(client, op, "the values", values->words());
  }
  if (sorted_keys) {
    require_like("the sorted keys", *sorted_keys, keys, keys.type());
    require_output(client, op, "the sorted keys", sorted_keys->words());
  }
  if (!sorted_values) return;
  require_like(second_output, *sorted_values, values.value_or(keys), values.value_or(*sorted_values).type());
  require_output(client, op, second_output, sorted_values->words());
  if (sorted_keys) require_apart(op, second_output, sorted_values->words(), "the sorted keys", sorted_keys->words());
  const DType index = sorted_values->words().dtype();
  if (!values && (!is_index_type(index) || !ruda::detail::WideInteger(largest_index).fits(index))) {
    refuse(op, format("the indices, {}, must be integers of 32 or 64 bits that can hold {}", to_string(*sorted_values),
                      largest_index));
  }
}

void check_segments(const ComputeClient& client, const Request& request, const DeviceTensor& offsets) {
  require_on(client, request.op, "the segments' offsets", offsets);
  if (request.keys.rank() != 1)
    refuse(request.op, format("the keys, {}, must have one axis to have segments", to_string(request.keys)));
  if (offsets.rank() != 1 || offsets.element_count() == 0 || !is_index_type(offsets.dtype())) {
    refuse(request.op, format("the segments' offsets, {}, must be a vector of at least one integer of 32 or 64 bits",
                              to_string(offsets)));
  }
  for (const auto& output : {request.sorted_keys, request.sorted_values}) {
    if (output) require_apart(request.op, "an output", output->words(), "the segments' offsets", offsets);
  }
}

void check_tiling(std::string_view op, const SortTiling& tiling) {
  const bool has_good_units =
      tiling.units == 0 || (tiling.units % 32 == 0 && tiling.units >= 256 && tiling.units <= 1024);
  if (has_good_units && tiling.items <= 64 && tiling.window <= 32) return;
  refuse(op, format("cannot tile with {} units, {} items and a window of {}: the limits are whole planes from 256 to "
                    "1024, 64 and 32",
                    tiling.units, tiling.items, tiling.window));
}

/// None if the order is a user's.
std::optional<KeyCode> code_for(std::string_view op, const ItemTensor& keys, const SortOptions& options) {
  const bool has_range = options.begin_bit != 0 || options.end_bit;
  if (options.less) {
    if (has_range) refuse(op, "a range of bits cannot be combined with less");
    if (options.less->parameter_types() != std::vector{keys.type(), keys.type()} ||
        options.less->result_types() != std::vector{ItemType(DType::boolean)})
      refuse(op, format("less must take two {} and give a bool, to sort {}", to_string(keys.type()), to_string(keys)));
    return std::nullopt;
  }
  if (!keys.type().is_scalar())
    refuse(op, format("the keys, {}, have no order of their own; sort them with less", to_string(keys)));
  const KeyCode code(keys.words().dtype(), options.descending);
  if (!has_range) return code;
  const u32 end = options.end_bit.value_or(code.bits);
  if (!is_integer(keys.words().dtype()))
    refuse(op, format("the keys, {}, must be integers to be sorted by a range of bits", to_string(keys)));
  if (options.begin_bit > end || end > code.bits)
    refuse(op, format("the keys, {}, have no bits from {} up to {}", to_string(keys), options.begin_bit, end));
  return code.part(options.begin_bit, end - options.begin_bit);
}

/// Numbers as unsigned integers, so that all of one size share their kernels.
ItemTensor as_bits(const ItemTensor& items) {
  const DeviceTensor& words = items.words();
  if (!items.type().dtype() || items.type().size() > sizeof(u64)) return items;
  return DeviceTensor(words.storage(), ruda::detail::integer_dtype(items.type().size(), false), words.shape(),
                      words.strides(), words.offset());
}

/// Lays a request's tensors out as rows, through copies where it must.
class Staging {
 public:
  Staging(const ComputeClient& client, const Request& request, usize axis)
      : client_(client), request_(request), axis_(axis) {}

  /// `from` and `to` are one of the request's inputs and its output, if it has them.
  Flow flow(const std::optional<ItemTensor>& from, const std::optional<ItemTensor>& to, bool keeps_type) {
    const auto as_rows = [&](const ItemTensor& items) { return with_axis_last(keeps_type ? items : as_bits(items)); };
    const ItemTensor model = as_rows(from ? *from : *to);
    Flow flow{ItemTensor::empty(client_, {0}, model.type()), ItemTensor::empty(client_, {0}, model.type())};
    const bool is_copied = from && (!model.is_contiguous() || is_overwritten(*from, to));
    if (from) flow.from = is_copied ? empty_like(model) : model;
    if (is_copied) copy(client_, model.words(), flow.from.words());
    if (to) flow.to = as_rows(*to);
    if (!flow.to.is_contiguous()) {
      const ItemTensor staged = is_copied && model.shape() == flow.to.shape() ? flow.from : empty_like(flow.to);
      results_.push_back({staged, std::exchange(flow.to, staged)});
    }
    return {flow.from.reshape({flow.from.element_count()}), flow.to.reshape({flow.to.element_count()})};
  }

  void finish() const {
    for (const auto& [from, to] : results_) copy(client_, from.words(), to.words());
  }

 private:
  ItemTensor with_axis_last(const ItemTensor& items) const {
    std::vector<int> axes(items.words().rank());
    std::iota(axes.begin(), axes.end(), 0);
    const auto first = axes.begin() + static_cast<i64>(axis_);
    std::rotate(first, first + 1, axes.begin() + static_cast<i64>(items.rank()));
    return {items.type(), items.words().permute(axes)};
  }

  ItemTensor empty_like(const ItemTensor& items) const { return detail::empty_like(client_, items); }

  /// The kernels allow an input to be its own output, but no other overlap.
  bool is_overwritten(const ItemTensor& input, const std::optional<ItemTensor>& own_output) const {
    const auto overlaps = [&](const std::optional<ItemTensor>& output) {
      if (!output || !library::may_overlap(input.words(), output->words())) return false;
      return &output != &own_output || !library::is_same_view(input.words(), output->words());
    };
    return overlaps(request_.sorted_keys) || overlaps(request_.sorted_values);
  }

  const ComputeClient& client_;
  const Request& request_;
  usize axis_;
  std::vector<Flow> results_;
};

void sort_rows(const Job& job, const SortTiling& tiling) {
  const usize rows = job.count() / job.length;
  if (job.length <= group_capacity(job)) return sort_short_rows(job, job.length);
  if (job.less) return merge_sort(job, Tiles(rows, job.length, group_capacity(job)));
  radix_sort(job, tiling, [&](usize tile_size) { return Tiles(rows, job.length, tile_size); });
}

void sort_segments(const Job& job, const SortTiling& tiling) {
  const auto cut = [&](usize tile_size) {
    const SegmentPlan plan = plan_segments(job, group_capacity(job) / 2, tile_size);
    sort_short_segments(job, plan);
    return plan.tiles;
  };
  job.less ? merge_sort(job, cut(group_capacity(job))) : radix_sort(job, tiling, cut);
}

void keep_first(Job job, usize kept) {
  if (job.length <= group_capacity(job)) return sort_short_rows(job, kept);
  if (kept < job.length) {
    select_first(job, kept);
    job.keys.from = job.keys.to;
    job.values->from = job.values->to;
    job.length = kept;
  }
  if (kept > 1) sort_rows(job, {});
}

/// With `kept`, the outputs have only that many items along the axis.
void run(const ComputeClient& client, const Request& request, usize axis, const std::optional<KeyCode>& code,
         const SortOptions& options, std::optional<usize> kept = std::nullopt) {
  Staging staging(client, request, axis);
  Job job{.client = client,
          .keys = staging.flow(request.keys, request.sorted_keys, !code),
          .values = std::nullopt,
          .length = request.keys.shape()[axis],
          .segments = options.segments,
          .code = code,
          .less = options.less,
          .descending = options.descending};
  if (request.sorted_values) job.values = staging.flow(request.values, request.sorted_values, false);
  if (kept) {
    keep_first(job, *kept);
  } else if (job.segments) {
    sort_segments(job, options.tiling);
  } else {
    sort_rows(job, options.tiling);
  }
  staging.finish();
}

usize axis_of(std::string_view op, const ItemTensor& keys, int axis) {
  const int rank = static_cast<int>(keys.rank());
  if (axis < -rank || axis >= rank) refuse(op, format("{} has no axis {}", to_string(keys), axis));
  return static_cast<usize>(axis < 0 ? axis + rank : axis);
}

void sort(const ComputeClient& client, const Request& request, const SortOptions& options) {
  const usize axis = axis_of(request.op, request.keys, options.axis);
  check_tensors(client, request, std::max<usize>(request.keys.shape()[axis], 1) - 1);
  check_tiling(request.op, options.tiling);
  if (options.segments) check_segments(client, request, *options.segments);
  const std::optional<KeyCode> code = code_for(request.op, request.keys, options);
  if (request.keys.element_count() != 0) run(client, request, axis, code, options);
}

}  // namespace

void sort_into(const ComputeClient& client, const ItemTensor& keys, const ItemTensor& sorted,
               const SortOptions& options) {
  sort(client, Request{"sort", keys, sorted}, options);
}

void sort_pairs_into(const ComputeClient& client, const ItemTensor& keys, const ItemTensor& values,
                     const ItemTensor& sorted_keys, const ItemTensor& sorted_values, const SortOptions& options) {
  sort(client, Request{"sort_pairs", keys, sorted_keys, values, sorted_values}, options);
}

void argsort_into(const ComputeClient& client, const ItemTensor& keys, const DeviceTensor& indices,
                  const SortOptions& options) {
  sort(client, Request{.op = "argsort", .keys = keys, .sorted_values = indices}, options);
}

void sort_with_indices_into(const ComputeClient& client, const ItemTensor& keys, const ItemTensor& sorted,
                            const DeviceTensor& indices, const SortOptions& options) {
  sort(client, Request{"sort_with_indices", keys, sorted, std::nullopt, indices}, options);
}

DeviceTensor argsort(const ComputeClient& client, const ItemTensor& keys, const SortOptions& options) {
  DeviceTensor indices = client.empty_tensor(keys.shape(), DType::i64);
  argsort_into(client, keys, indices, options);
  return indices;
}

Ranked<DeviceTensor> top_k(const ComputeClient& client, const DeviceTensor& keys, usize k, const TopKOptions& options) {
  const usize axis = axis_of("top_k", keys, options.axis);
  require_on(client, "top_k", "the keys", keys);
  if (is_complex(keys.dtype())) refuse("top_k", format("the keys, {}, have no order", to_string(keys)));
  if (k > keys.shape()[axis])
    refuse("top_k", format("k is {}, but {} has {} along axis {}", k, to_string(keys), keys.shape()[axis], axis));
  const Shape shape = keys.slice(options.axis, 0, k).shape();
  Ranked<DeviceTensor> first{client.empty_tensor(shape, keys.dtype()), client.empty_tensor(shape, DType::i64)};
  if (shape.element_count() == 0) return first;
  run(client, {"top_k", keys, first.keys, std::nullopt, first.indices}, axis, KeyCode(keys.dtype(), options.largest),
      {}, k);
  return first;
}

}  // namespace ruda::prim
