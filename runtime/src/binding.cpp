#include "binding.hpp"

#include <bit>
#include <cstring>
#include <utility>

#include <ruda/ir/error.hpp>
#include <ruda/ir/text.hpp>

#include "access.hpp"
#include "environment.hpp"
#include "mapped_view.hpp"
#include "support/format.hpp"

namespace ruda::detail {
namespace {

using codegen::small_limit;
using codegen::vector_alignment;

constexpr Dim3 max_groups{(1U << 31) - 1, 65535, 65535};
constexpr u32 max_units_z = 64;

void set_fact(u64& mask, usize index, bool holds) {
  if (holds && index < 64) mask |= u64{1} << index;
}

/// Whether elements of `dtype` can be the memory of a parameter. A complex number is a vector of two lanes there.
bool suits(DType dtype, ir::Type parameter) {
  return real_dtype(dtype) == parameter.dtype && (!is_complex(dtype) || parameter.lanes == 2);
}

/// What `RUDA_MERGE_GROUPS` asks for, or 0 to let each launch decide.
u32 forced_merged_groups() {
  const std::string given = environment("RUDA_MERGE_GROUPS");
  for (u32 count = 1; count <= codegen::max_merged_groups; ++count) {
    if (given == std::to_string(count)) return count;
  }
  if (given.empty()) return 0;
  fail<ArgumentError>("RUDA_MERGE_GROUPS is {}, not a number from 1 to {}", ir::quote(given),
                      codegen::max_merged_groups);
}

}  // namespace

// NOLINTNEXTLINE(*-member-init): clearing the two large arrays would slow every launch
[[gnu::flatten]] Binding::Binding(const ProgramState& program, const Device& device, const Grid& grid,
                                  std::span<const Argument> arguments, Checks checks, u64 status_address)
    : program_(program), device_(device), grid_(grid), variant_{.checked = checks == Checks::on, .disjoint = true} {
  const Footprint& footprint = program.footprint;
  if (arguments.size() != footprint.params.size()) {
    refuse(format("it takes {} arguments, not {}", footprint.params.size(), arguments.size()));
  }
  bind_shared(grid.shared_bytes);
  bind_grid(grid);
  for (usize i = 0; i < arguments.size(); ++i) {
    if (footprint.params[i].type.is_global()) {
      bind_memory(i, arguments[i]);
    } else {
      bind_value(i, arguments[i]);
    }
  }
  for (const TensorMapUse& map : footprint.tensor_maps) {
    const MappedView view(footprint.params[map.param], bytes_.data());
    std::string problem = view.problem();
    if (problem.empty()) problem = view.storing_problem(program.function, map);
    if (!problem.empty()) refuse(map.param, "cannot be copied through a tensor map: " + problem);
  }
  put(footprint.status_offset, status_address);
  put(footprint.status_offset + sizeof(u64), u64{merge_groups()} << 32 | program.tag);
}

void Binding::refuse(std::string_view problem) const {
  fail<ArgumentError>("kernel {}: {}", ir::quote(program_.name), problem);
}

void Binding::refuse(usize index, std::string_view problem) const {
  refuse(format("{} {}", program_.describe(static_cast<ir::Id>(index)), problem));
}

void Binding::put(usize offset, u64 word) { std::memcpy(&bytes_[offset], &word, sizeof word); }

void Binding::bind_shared(usize dynamic_bytes) {
  const Footprint& footprint = program_.footprint;
  if (dynamic_bytes != 0 && !footprint.takes_dynamic_shared) {
    refuse(format("the grid gives it {} shared_bytes, but it has no Shared<T>::dynamic()", dynamic_bytes));
  }
  const usize most = device_.info().max_shared_bytes;
  if (dynamic_bytes <= most && footprint.shared_bytes <= most - dynamic_bytes) return;
  refuse(format("it needs {}{} bytes of shared memory, but a group on {} has at most {}", footprint.shared_bytes,
                dynamic_bytes != 0 ? format(" + {}", dynamic_bytes) : "", device_.info().id, most));
}

void Binding::bind_grid(const Grid& grid) {
  const Dim3 groups = grid.groups;
  const Dim3 units = grid.units;
  const u32 max_units = device_.info().max_units;
  if (units.x > max_units || units.y > max_units || units.z > max_units_z || units.count() > max_units ||
      units.count() == 0) {
    refuse(format("a group of {} units is impossible: it has from 1 to {}, and at most {} along z", to_string(units),
                  max_units, max_units_z));
  }
  if (const u32 bound = program_.function.bounds.max_units; bound != 0 && units.count() > bound) {
    refuse(format("a group of {} units is more than its max_units of {}", units.count(), bound));
  }
  u64 all_units = 0;
  if (groups.x > max_groups.x || groups.y > max_groups.y || groups.z > max_groups.z ||
      __builtin_mul_overflow(groups.count(), units.count(), &all_units)) {
    refuse(format("a grid of {} groups is impossible: it has at most {}, and fewer than 2^64 units", to_string(groups),
                  to_string(max_groups)));
  }
  if (const auto [x, y, z] = program_.function.bounds.cluster();
      x * y * z > 1 && (groups.x % x != 0 || groups.y % y != 0 || groups.z % z != 0)) {
    refuse(format("a grid of {} groups is not a whole number of its clusters of {}", to_string(groups),
                  to_string(Dim3{x, y, z})));
  }
  variant_.units = {units.x, units.y, units.z};
  variant_.flat_grid = groups.y == 1 && groups.z == 1;
  variant_.small_grid = all_units < small_limit;
}

/// Merges groups along the outermost axis that has enough, and returns how many it had.
u32 Binding::merge_groups() {
  // Fewer threads than this would leave part of a large GPU idle.
  constexpr u64 min_units = u64{1} << 22;
  static const u32 forced = forced_merged_groups();
  const u32 best = program_.footprint.merged_groups;
  if (best == 0 || (forced == 0 && grid_.groups.count() * grid_.units.count() < min_units)) return 0;
  const u32 merged = forced != 0 ? forced : best;
  const std::array counts{&grid_.groups.x, &grid_.groups.y, &grid_.groups.z};
  for (u32 axis = counts.size(); axis-- > 0 && merged > 1;) {
    // In a short axis, too many blocks would be partly empty.
    u32& count = *counts[axis];
    if (count < (forced != 0 ? merged : 8 * merged)) continue;
    variant_.merged_groups = merged;
    variant_.merged_axis = axis;
    return std::exchange(count, (count + merged - 1) / merged);
  }
  return 0;
}

void Binding::bind_value(usize index, const Argument& argument) {
  const ParamUse& param = program_.footprint.params[index];
  const std::span<const std::byte> value = Access::bytes(argument);
  if (value.size() != param.type.bytes() || (param.type.is_scalar() && Access::dtype(argument) != param.type.dtype)) {
    const std::optional<DType> given = value.empty() ? std::nullopt : Access::dtype(argument);
    refuse(index, format("must be a value of type {}{}", to_string(param.type.element()),
                         given ? format(", not {}", name_of(*given)) : ""));
  }
  std::memcpy(&bytes_[param.offset], value.data(), value.size());
  if (param.type == ir::Type::of(DType::u64)) {
    u64 number = 0;
    std::memcpy(&number, value.data(), sizeof number);
    set_fact(variant_.small, index, number < small_limit);
  }
}

void Binding::bind_memory(usize index, const Argument& argument) {
  const ir::Type type = program_.footprint.params[index].type;
  const RawBuffer* buffer = Access::buffer(argument);
  const DeviceTensor* tensor = Access::tensor(argument);
  const bool is_view = type.kind == ir::Kind::view;
  if (buffer == nullptr || (is_view && tensor == nullptr))
    refuse(index, is_view ? "must be a DeviceTensor" : "must be a Buffer");
  if (!Access::is_on(*buffer, device_)) {
    refuse(index, format("is on {}, but the client is on {}", buffer->device().id, device_.info().id));
  }
  if (const std::optional<DType> dtype = Access::dtype(argument); dtype && !suits(*dtype, type)) {
    refuse(index, format("holds {}, but the parameter is {}", name_of(*dtype), to_string(type)));
  }
  if (is_view) return bind_view(index, *tensor);
  if (tensor == nullptr) return bind_array(index, buffer->address(), buffer->size_bytes());
  if (!tensor->is_contiguous()) {
    refuse(index, format("is an Array, but {} with strides {} is not contiguous; take a View", to_string(*tensor),
                         to_string(tensor->strides())));
  }
  bind_array(index, tensor->address(), tensor->element_count() * size_of(tensor->dtype()));
}

void Binding::bind_array(usize index, u64 address, usize size) {
  const ParamUse& param = program_.footprint.params[index];
  const usize element = param.type.bytes();
  // A division takes longer than all the rest of this.
  const usize length = (element & (element - 1)) == 0 ? size >> std::countr_zero(element) : size / element;
  if (length * element != size || (address & (size_of(param.type.dtype) - 1)) != 0) {
    refuse(index, format("has {} bytes, which is not a whole number of aligned {} elements; slice off the rest", size,
                         to_string(param.type.element())));
  }
  put(param.offset, address);
  put(param.offset + sizeof(u64), length);
  set_fact(variant_.aligned, index, address % vector_alignment == 0);
  set_fact(variant_.small, index, length < small_limit);
  note_span(index, address, address + size);
}

void Binding::bind_view(usize index, const DeviceTensor& tensor) {
  const ParamUse& param = program_.footprint.params[index];
  const usize rank = param.type.rank;
  if (param.accessed ? tensor.rank() != rank : tensor.rank() < rank) {
    refuse(index, format("is a View with {} axes, but {} has {}", rank, to_string(tensor), tensor.rank()));
  }
  const usize element = size_of(tensor.dtype());
  if (element != param.type.bytes()) {
    refuse(index, format("is a view of vectors or complex numbers, but holds {}", name_of(tensor.dtype())));
  }
  const auto [first, last] = tensor.reach();
  bool is_small = last - first < small_limit;
  bool is_aligned = tensor.address() % vector_alignment == 0;
  put(param.offset, tensor.address());
  for (usize axis = 0; axis < rank; ++axis) {
    const usize extent = tensor.shape().begin()[axis];
    const auto stride = static_cast<u64>(tensor.strides().begin()[axis]);
    put(param.offset + (1 + axis) * sizeof(u64), extent);
    put(param.offset + (1 + rank + axis) * sizeof(u64), stride);
    is_small = is_small && extent < small_limit && stride + small_limit < 2 * small_limit;
    if (axis + 1 == rank) {
      set_fact(variant_.unit_stride, index, stride == 1);
    } else {
      is_aligned = is_aligned && stride * element % vector_alignment == 0;
    }
  }
  set_fact(variant_.aligned, index, is_aligned);
  set_fact(variant_.small, index, is_small);
  note_span(index, tensor.storage().address() + first * element, tensor.storage().address() + last * element);
}

void Binding::note_span(usize index, u64 begin, u64 end) {
  const ParamUse& param = program_.footprint.params[index];
  if (!param.accessed) return;
  for (const Span& other : std::span(spans_).first(span_count_)) {
    if ((param.written || other.written) && begin < other.end && other.begin < end) variant_.disjoint = false;
  }
  spans_[span_count_++] = {begin, end, param.written};
}

}  // namespace ruda::detail
