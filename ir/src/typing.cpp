#include "typing.hpp"

#include <algorithm>
#include <bit>

#include <ruda/ir/error.hpp>
#include <ruda/ir/hardware.hpp>
#include <ruda/ir/message.hpp>

#include "scalar_bits.hpp"
#include "support/format.hpp"

namespace ruda::ir {
namespace {

constexpr Type index_type = Type::of(DType::u64);
constexpr Type bool_type = Type::of(DType::boolean);
constexpr Type u32_type = Type::of(DType::u32);
constexpr u64 max_allocation_bytes = u64{1} << 30;

bool has_bits(DType dtype) { return dtype != DType::boolean; }
bool is_number(DType dtype) { return is_integer(dtype) || is_float(dtype); }
bool is_logic(DType dtype) { return is_integer(dtype) || dtype == DType::boolean; }

bool is_well_formed(Type type) {
  if (type.kind == Kind::none) return type == Type{};
  if (type.kind > Kind::record || type.dtype > DType::ue8m0 || type.lanes == 0) return false;
  if (!type.is_memory() && type.lanes > max_vector_lanes) return false;
  if (type.kind == Kind::view ? type.rank > max_rank : type.rank != 1) return false;
  return type.is_global() || type.writable == (type.kind == Kind::shared || type.kind == Kind::local);
}

class TypeCheck {
 public:
  TypeCheck(const Function& function, const Inst& inst) : function_(function), inst_(inst), result_(inst.type) {}

  void run() const {
    if (!is_well_formed(result_)) detail::fail<IrError>("{}: its type is malformed", info(inst_.op).name);
    check_attrs();
    const Rule rule = info(inst_.op).rule;
    require(inst_.text.empty() || rule == Rule::message || holds_ptx(inst_.op) || inst_.effect() == Effect::declares,
            "it takes no text");
    switch (rule) {
      case Rule::nothing: return signature({}, {});
      case Rule::param:
        require(result_.is_value() || result_.is_global() || result_.kind == Kind::record,
                "a parameter is a value, an array, a view or a record");
        return arity(0);
      case Rule::allocation: return allocation();
      case Rule::var:
        require(result_.kind == Kind::var, "its type must be var<...>");
        return signature({result_.element()}, result_);
      case Rule::constant:
        require(result_.is_scalar(), "a constant is a scalar");
        require(truncate_bits(result_.dtype, inst_.attrs[0]) == inst_.attrs[0], "its bits do not fit its type");
        return arity(0);
      case Rule::position32: return signature({}, u32_type);
      case Rule::position64: return signature({}, index_type);
      case Rule::number1: return uniform(1, is_number, "numbers");
      case Rule::number2: return uniform(2, is_number, "numbers");
      case Rule::integer1: return uniform(1, is_integer, "integers");
      case Rule::integer2: return uniform(2, is_integer, "integers");
      case Rule::logic1: return uniform(1, is_logic, "integers or bools");
      case Rule::logic2: return uniform(2, is_logic, "integers or bools");
      case Rule::float1: return uniform(1, is_float, "floats");
      case Rule::float2: return uniform(2, is_float, "floats");
      case Rule::float3: return uniform(3, is_float, "floats");
      case Rule::shift:
        require(is_integer(value(0).dtype) && is_integer(value(1).dtype), "it works on integers");
        return signature({value(0), Type::of(value(1).dtype, value(0).lanes)}, value(0));
      case Rule::compare:
        refuse_storage_format(value(0).dtype);
        return signature({value(0), value(0)}, Type::of(DType::boolean, value(0).lanes));
      case Rule::select:
        return signature({Type::of(DType::boolean, value(0).lanes == 1 ? 1 : result_.lanes), value(1), value(1)},
                         value(1));
      case Rule::cast: return signature({value(0)}, Type::of(result_.dtype, value(0).lanes));
      case Rule::bit_cast:
        require(has_bits(value(0).dtype) && has_bits(result_.dtype), "a bool has no bit pattern");
        require(value(0).bytes() == result_.bytes(), "the sizes differ");
        return signature({value(0)}, result_.element());
      case Rule::vector:
        require(result_.is_value() && result_.lanes > 1, "it makes a vector");
        return signature(std::vector<Type>(result_.lanes, Type::of(result_.dtype)), result_);
      case Rule::splat:
        require(result_.is_value() && result_.lanes > 1, "it makes a vector");
        return signature({Type::of(result_.dtype)}, result_);
      case Rule::extract: return signature({vector_operand()}, Type::of(value(0).dtype));
      case Rule::insert: return signature({vector_operand(), Type::of(value(0).dtype)}, value(0));
      case Rule::get: return signature({var_operand()}, operand(0).element());
      case Rule::set: return signature({var_operand(), operand(0).element()}, {});
      case Rule::extent:
        require(inst_.attr(Attr::axis) < memory().rank, "the axis does not exist");
        return signature({memory()}, inst_.op == Op::len ? index_type : Type::of(DType::i64));
      case Rule::slice:
        require(memory().kind != Kind::view && memory().kind != Kind::record, "it needs contiguous memory");
        return signature({memory(), index_type, index_type}, memory());
      case Rule::load: return access(result_.element(), 0, true);
      case Rule::store: return access(value(memory().rank + 1U), 1, false);
      case Rule::atomic: return atomic();
      case Rule::if_: return signature({bool_type}, {});
      case Rule::for_:
        require(result_.is_scalar() && is_integer(result_.dtype), "its counter is an integer");
        return signature({result_, result_, result_}, result_);
      case Rule::shuffle: return signature({value(0), u32_type}, value(0));
      case Rule::ballot: return signature({bool_type}, u32_type);
      case Rule::combine:
        if (inst_.attr<Combine>(Attr::combine) >= Combine::bit_and) return uniform(1, is_logic, "integers or bools");
        return uniform(1, is_number, "numbers");
      case Rule::message: return message();
      case Rule::hardware: places_of(function_, inst_); return;
    }
  }

 private:
  void require(bool condition, std::string_view problem) const {
    if (!condition) detail::fail<IrError>("{}: {}", info(inst_.op).name, problem);
  }

  void arity(usize count) const {
    if (inst_.operands.size() != count) {
      require(false, detail::format("it takes {} operands, not {}", count, inst_.operands.size()));
    }
  }

  Type operand(usize index) const {
    require(index < inst_.operands.size(), "it has too few operands");
    return function_[inst_.operands[index]].type;
  }

  Type value(usize index) const {
    if (!operand(index).is_value()) {
      require(false, detail::format("operand {} is {}, not a value", index, to_string(operand(index))));
    }
    return operand(index);
  }

  Type memory() const {
    require(operand(0).is_memory(), "its first operand must be memory");
    return operand(0);
  }

  Type var_operand() const {
    require(operand(0).kind == Kind::var, "its first operand must be a var");
    return operand(0);
  }

  Type vector_operand() const {
    require(value(0).lanes > 1, "its first operand must be a vector");
    require(inst_.attr(Attr::lane) < value(0).lanes, "the lane does not exist");
    return value(0);
  }

  void signature(const std::vector<Type>& operands, Type result) const {
    arity(operands.size());
    for (usize i = 0; i < operands.size(); ++i) {
      if (operand(i) == operands[i]) continue;
      require(false, detail::format("operand {} is {}, not {}", i, to_string(operand(i)), to_string(operands[i])));
    }
    if (result != result_) require(false, detail::format("it gives {}, not {}", to_string(result), to_string(result_)));
  }

  void refuse_storage_format(DType dtype) const {
    if (!is_storage_format(dtype)) return;
    require(false,
            detail::format("{} is a storage format, and has no arithmetic; cast it to f32 first", name_of(dtype)));
  }

  void uniform(usize count, bool (*accepts)(DType), std::string_view what) const {
    refuse_storage_format(value(0).dtype);
    if (!accepts(value(0).dtype)) require(false, detail::format("it works on {}, not {}", what, to_string(value(0))));
    signature(std::vector<Type>(count, value(0)), value(0));
  }

  void check_attrs() const {
    for (usize i = 0; i < max_attrs; ++i) {
      const Attr attr = info(inst_.op).attrs[i];
      const usize choices = attr == Attr::none ? 1 : info(attr).choices.size();
      require(choices == 0 || inst_.attrs[i] < choices, "an attribute is out of range");
    }
    const u64 alignment = inst_.attr(Attr::align);
    require(alignment == 0 || (std::has_single_bit(alignment) && alignment <= max_shared_alignment),
            "an alignment is a power of two up to 1024");
  }

  void allocation() const {
    arity(0);
    require(result_.kind == (inst_.op == Op::shared ? Kind::shared : Kind::local), "its type must be of its own kind");
    const u64 count = inst_.attr(Attr::count);
    if (count == 0 || count > max_allocation_bytes / result_.bytes()) {
      require(false, detail::format("cannot allocate {} elements of {} bytes", count, result_.bytes()));
    }
  }

  /// The memory, its indices, and `values` operands of the type that is moved.
  void access(Type moved, usize values, bool has_result) const {
    const Type target = memory();
    require(values == 0 || target.writable, "the memory is read-only");
    const u64 offset = inst_.attr(Attr::offset);
    require(size_of(moved.dtype) <= size_of(target.dtype) && offset % size_of(moved.dtype) == 0,
            "the access is not aligned within its element");
    require(offset <= max_allocation_bytes, "the offset is too large");
    if (target.kind == Kind::view || target.kind == Kind::record) {
      require(offset + moved.bytes() <= target.bytes(), "the access must stay within one element");
    }
    std::vector<Type> operands{target};
    operands.insert(operands.end(), target.rank, index_type);
    operands.insert(operands.end(), values, moved);
    signature(operands, has_result ? moved : Type{});
  }

  void atomic() const {
    const auto op = inst_.attr<AtomicOp>(Attr::atomic);
    const auto order = inst_.attr<Order>(Attr::order);
    // An array of items holds a vector as words, which an atomic may take as floats.
    const Type held = memory().element();
    const Type given = op == AtomicOp::store ? value(memory().rank + 1U) : result_.element();
    const bool as_floats = !held.is_scalar() && is_unsigned_integer(held.dtype) && given.lanes == held.lanes &&
                           given.bytes() == held.bytes();
    const Type moved = as_floats ? given : held;
    require(memory().is_global() || memory().kind == Kind::shared, "it needs global or shared memory");
    require(is_float(moved.dtype) || (is_integer(moved.dtype) && moved.is_scalar() && moved.bytes() >= 4),
            "it works on 32 and 64-bit integers, floats, and vectors of floats");
    require(op != AtomicOp::compare_exchange || moved.is_scalar(),
            "a vector is atomic only lane by lane, so it has no compare_exchange");
    require(op < AtomicOp::bit_and || is_integer(moved.dtype), "bit operations work on integers");
    require(op != AtomicOp::load || (order != Order::release && order != Order::acq_rel), "a load cannot release");
    require(op != AtomicOp::store || (order != Order::acquire && order != Order::acq_rel), "a store cannot acquire");
    const usize values = op == AtomicOp::compare_exchange ? 2 : 1;
    access(moved, op == AtomicOp::load ? 0 : values, op != AtomicOp::store);
  }

  void message() const {
    const usize limit = inst_.op == Op::print ? max_print_values : max_fail_values;
    require(inst_.operands.size() <= limit, detail::format("a message carries at most {} values", limit));
    require(result_ == Type{}, "it gives nothing");
    std::vector<ScalarBits> samples;
    for (usize i = 0; i < inst_.operands.size(); ++i) {
      require(value(i).is_scalar(), "a message carries scalars");
      samples.push_back({value(i).dtype, 0});
    }
    format_message(inst_.text, samples);
  }

  const Function& function_;
  const Inst& inst_;
  Type result_;
};

}  // namespace

void check_types(const Function& function, const Inst& inst) { TypeCheck(function, inst).run(); }

}  // namespace ruda::ir
