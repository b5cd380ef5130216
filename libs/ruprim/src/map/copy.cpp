#include <ruda/ruprim/copy.hpp>

#include <cmath>

#include "map/codes.hpp"

namespace ruda::prim {

using namespace walk;

namespace {

void require_convertible(std::string_view op, const DeviceTensor& from, DType dtype) {
  if (converts(from.dtype(), dtype)) return;
  refuse(op, format("{} does not convert to {}; map it to its real part or its magnitude", to_string(from),
                    name_of(dtype)));
}

/// They are apart.
void move_elements(const ComputeClient& client, const DeviceTensor& from, const DeviceTensor& to) {
  const bool is_same = from.dtype() == to.dtype();
  Walk walk(to.shape());
  walk.add(Role::input, from, is_same ? carrier_of(size_of(from.dtype())) : from.dtype());
  walk.add(Role::output, to, is_same ? carrier_of(size_of(to.dtype())) : to.dtype());
  run(client, walk, identity_code(is_same ? "copy" : "convert"));
}

DeviceTensor copied(const ComputeClient& client, std::string_view op, const DeviceTensor& x, DType dtype) {
  require_on(client, op, "x", x);
  require_convertible(op, x, dtype);
  DeviceTensor result = client.empty_tensor(x.shape(), dtype);
  move_elements(client, x, result);
  return result;
}

void fill_with(const ComputeClient& client, const ItemTensor& to, const Value& value) {
  const ItemType type = to.type().dtype() ? carrier_of(to.type().size()) : to.type();
  Walk walk(extents_of(to));
  walk.add(Role::input, value).type = type;
  walk.add(Role::output, to.words(), type);
  run(client, walk, identity_code("fill"));
}

bool is_whole(const Value& value) { return is_integer(value.type().word()); }

/// The low 64 bits of a whole number.
u64 wrapped(long double number) {
  return number < 0 ? static_cast<u64>(static_cast<i64>(number)) : static_cast<u64>(number);
}

}  // namespace

void copy(const ComputeClient& client, const DeviceTensor& from, const DeviceTensor& to) {
  require_on(client, "copy", "the source", from);
  require_output(client, "copy", "the destination", to);
  require_convertible("copy", from, to.dtype());
  if (!broadcasts_to(from.shape(), to.shape()))
    refuse("copy", format("cannot broadcast {} to {}", to_string(from), to_string(to)));
  if (!library::may_overlap(from, to)) return move_elements(client, from, to);
  if (!library::is_same_view(from, to)) move_elements(client, set_aside(client, from), to);
}

DeviceTensor contiguous(const ComputeClient& client, const DeviceTensor& x) {
  require_on(client, "contiguous", "x", x);
  return x.is_contiguous() ? x : copied(client, "contiguous", x, x.dtype());
}

DeviceTensor convert(const ComputeClient& client, const DeviceTensor& x, DType dtype) {
  return copied(client, "convert", x, dtype);
}

void fill(const ComputeClient& client, const ItemTensor& to, const Value& value) {
  require_output(client, "fill", "the destination", to.words());
  fill_with(client, to, value_as("fill", "the value", value, to.type()));
}

DeviceTensor full(const ComputeClient& client, const Shape& shape, const Value& value, DType dtype) {
  const Value element = value_as("full", "the value", value, dtype);
  DeviceTensor result = client.empty_tensor(shape, dtype);
  fill_with(client, result, element);
  return result;
}

DeviceTensor arange(const ComputeClient& client, const Value& count, DType dtype) {
  return arange(client, 0, count, 1, dtype);
}

DeviceTensor arange(const ComputeClient& client, const Value& begin, const Value& end, const Value& step, DType dtype) {
  constexpr std::string_view op = "arange";
  const long double first = real_of(op, "begin", begin);
  const long double limit = real_of(op, "end", end);
  const long double stride = real_of(op, "step", step);
  const bool is_exact = is_whole(begin) && is_whole(end) && is_whole(step);
  // NumPy divides in f64, and the count can depend on how that rounds.
  const long double steps =
      std::ceil(is_exact ? (limit - first) / stride
                         : (static_cast<f64>(limit) - static_cast<f64>(first)) / static_cast<f64>(stride));
  if (stride == 0 || !(steps < 0x1p62)) {
    refuse(op, format("cannot go from {} to {} in steps of {}", static_cast<f64>(first), static_cast<f64>(limit),
                      static_cast<f64>(stride)));
  }
  const usize count = steps > 0 ? static_cast<usize>(steps) : 0;
  if (is_integer(dtype) && count != 0) {
    number_as(op, "the first element", first, dtype);
    if (count > 1) number_as(op, "the second element", first + stride, dtype);
    number_as(op, "the last element", first + stride * (steps - 1), dtype);
  }
  DeviceTensor result = client.empty_tensor({count}, dtype);
  Walk walk(result.shape());
  Operand& position = walk.add_position();
  const bool fits_position = is_integer(dtype) || (is_exact && std::max(first, limit) < 0x1p63);
  if (fits_position) {
    position.origin = count != 0 ? static_cast<i64>(wrapped(first)) : 0;
    position.strides[0] = count > 1 ? static_cast<i64>(wrapped(stride)) : 0;
  } else {
    position.strides[0] = 1;
    walk.add(Role::input, Value(static_cast<f64>(stride)));
    walk.add(Role::input, Value(static_cast<f64>(first)));
  }
  walk.add(Role::output, result);
  run(client, walk, fits_position ? identity_code(op) : ramp_code());
  return result;
}

DeviceTensor walk::set_aside(const ComputeClient& client, const DeviceTensor& x) {
  std::vector<usize> distinct(x.shape().begin(), x.shape().end());
  for (usize axis = 0; axis < x.rank(); ++axis) {
    if (x.strides()[axis] == 0) distinct[axis] = std::min<usize>(distinct[axis], 1);
  }
  const DeviceTensor once(x.storage(), x.dtype(), Shape(distinct), x.strides(), x.offset());
  return copied(client, "copy", once, x.dtype()).expand(x.shape());
}

}  // namespace ruda::prim
