#include <algorithm>
#include <utility>

#include <ruda/ir/error.hpp>
#include <ruda/ir/hardware.hpp>

#include "support/format.hpp"

namespace ruda::ir {
namespace {

constexpr Type bool_type = Type::of(DType::boolean);
constexpr Type u32_type = Type::of(DType::u32);
constexpr Type u64_type = Type::of(DType::u64);
constexpr u32 bulk_alignment = 16;
constexpr u32 box_alignment = 128;

template <class T>
bool is_among(T value, std::initializer_list<std::type_identity_t<T>> choices) {
  return std::ranges::find(choices, value) != choices.end();
}

bool is_byte_integer(DType dtype) { return dtype == DType::i8 || dtype == DType::u8; }
bool is_byte_float(DType dtype) { return dtype == DType::e4m3 || dtype == DType::e5m2; }

bool can_multiply(DType a, DType b) {
  return a == b || (is_byte_integer(a) && is_byte_integer(b)) || (is_byte_float(a) && is_byte_float(b));
}

bool can_reduce(Reduce reduce, DType dtype, bool through_map) {
  using enum DType;
  if (reduce == Reduce::none) return true;
  if (reduce == Reduce::add) return is_among(dtype, {i32, u32, u64, f16, bf16, f32}) || (dtype == f64 && !through_map);
  if (reduce >= Reduce::bit_and) return is_among(dtype, {i32, u32, u64}) || (dtype == i64 && !through_map);
  return is_among(dtype, {i32, u32, i64, u64, f16, bf16});
}

/// Reads an instruction's operands from left to right, checking each and noting the places.
class Signature {
 public:
  Signature(const Function& function, const Inst& inst) : function_(function), inst_(inst) {}

  std::vector<Place> run() && {
    const Type result = read_operands();
    require(next_ == inst_.operands.size(), "it has too many operands");
    require(inst_.type == result, "it gives {}, not {}", to_string(result), to_string(inst_.type));
    return std::move(places_);
  }

 private:
  enum class Space : u8 { global, own_shared, any_shared, any };

  /// Returns the type of the result.
  Type read_operands() {
    const u64 count = inst_.attr(Attr::count);
    require(!holds_ptx(inst_.op) || inst_.text.find('\0') == std::string::npos, "its text has a zero byte");
    switch (inst_.op) {
      case Op::ptx_module: return {};
      case Op::target_has: return bool_type;
      case Op::dynamic_shared:
        require(inst_.type.kind == Kind::shared, "its type must be shared<...>");
        return inst_.type;
      case Op::ptx: return inline_ptx();
      case Op::address: place(Space::any, {.writes = peek().type.writable, .elements = 0}); return u64_type;
      case Op::hinted:
        require(peek().type.is_global() && peek().op != Op::tensor_map, "a cache hint is for an Array or a View");
        return take().type;
      case Op::remote: {
        require(peek().type.kind == Kind::shared && !is_remote(), "it needs the group's own shared memory");
        const Type memory = take().type;
        take(u32_type);
        return memory;
      }
      case Op::tensor_map: return tensor_map();
      case Op::fence:
        require(inst_.attr<Order>(Attr::order) != Order::relaxed, "a relaxed fence orders nothing");
        return {};
      case Op::named_sync:
      case Op::named_arrive: named_barrier(); return {};
      case Op::lower_registers:
      case Op::raise_registers:
        require(count >= 24 && count <= 256 && count % 8 == 0, "the limit is a multiple of 8 from 24 to 256, not {}",
                count);
        return {};
      case Op::barrier_arrive:
      case Op::barrier_expect:
        barrier(Space::any_shared);
        take(u32_type);
        return {};
      case Op::barrier_arrive_copies: barrier(Space::own_shared); return {};
      case Op::barrier_init:
      case Op::barrier_test:
      case Op::barrier_wait:
        barrier(Space::own_shared);
        take(u32_type);
        return inst_.op == Op::barrier_test ? bool_type : Type{};
      case Op::prefetch: place(Space::global, {.elements = 0}); return {};
      case Op::copy_async: copy_async(); return {};
      case Op::bulk_load: bulk_load(); return {};
      case Op::bulk_store: bulk_store(); return {};
      case Op::copy_wait:
      case Op::bulk_wait:
      case Op::wgmma_wait: require(count < 8, "at most 7 batches may stay in flight, not {}", count); return {};
      case Op::mma: return mma();
      case Op::ldmatrix: matrix_rows(inst_.type, false); return inst_.type;
      case Op::stmatrix:
        require(inst_.operands.size() == 3, "it takes 3 operands");
        matrix_rows(function_[inst_.operands.back()].type, true);
        take();
        return {};
      case Op::descriptor: descriptor(); return u64_type;
      case Op::wgmma: wgmma(); return {};
      default: return {};
    }
  }

  template <class... Args>
  void require(bool condition, fmt::format_string<const Args&...> problem, const Args&... args) const {
    if (!condition) detail::fail<IrError>("{}: {}", info(inst_.op).name, detail::format(problem, args...));
  }

  const Inst& peek() const {
    require(next_ < inst_.operands.size(), "it has too few operands");
    return function_[inst_.operands[next_]];
  }

  const Inst& take() {
    const Inst& operand = peek();
    ++next_;
    return operand;
  }

  const Inst& take(Type type) {
    require(peek().type == type, "operand {} is {}, not {}", next_, to_string(peek().type), to_string(type));
    return take();
  }

  Type take_value() {
    require(peek().type.is_value(), "operand {} is {}, not a value", next_, to_string(peek().type));
    return take().type;
  }

  bool is_remote() const { return find_derivation(function_, inst_.operands[next_], Op::remote) != nullptr; }

  /// Takes a memory and its indices, and returns the memory.
  const Inst& place(Space space, Place place) {
    const Inst& memory = peek();
    const bool is_shared = memory.type.kind == Kind::shared;
    require(memory.type.is_memory() && memory.type.kind != Kind::record, "operand {} must be memory", next_);
    require(space != Space::global || memory.type.is_global(), "it needs global memory here, not {}",
            to_string(memory.type));
    require(space == Space::global || space == Space::any || is_shared, "it needs shared memory here, not {}",
            to_string(memory.type));
    require(space != Space::own_shared || !is_remote(), "it needs the group's own shared memory here");
    require(memory.op != Op::tensor_map || inst_.op == Op::bulk_load || inst_.op == Op::bulk_store,
            "only bulk copies go through a tensor map");
    require(!place.writes || memory.type.writable, "the memory is read-only");
    require(memory.type.rank != 0, "a view with no axes has no rows");
    place.operand = next_++;
    for (unsigned axis = 0; axis < memory.type.rank; ++axis) take(u64_type);
    places_.push_back(place);
    return memory;
  }

  void require_same_elements(const Inst& to, const Inst& from) const {
    require(to.type.element() == from.type.element(), "it cannot copy {} to {}", to_string(from.type.element()),
            to_string(to.type.element()));
  }

  /// A shared place that must start at a multiple of `alignment` needs an array that does.
  void require_aligned_array(Place& place, u32 alignment) const {
    const Inst& array = function_[function_.root_of(inst_.operands[place.operand])];
    require(std::max<u64>(array.attr(Attr::align), bulk_alignment) >= alignment,
            "its Shared array must be aligned to {} bytes; declare it with Shared<T>::aligned", alignment);
    place.alignment = alignment;
  }

  /// `%0` and on name the lanes of the result, and then the operands.
  Type inline_ptx() {
    const auto fits_register = [](DType dtype) { return dtype == DType::boolean || size_of(dtype) >= 2; };
    while (next_ < inst_.operands.size()) {
      const Type operand = take_value();
      require(operand.is_scalar() && fits_register(operand.dtype), "a register cannot hold {}", to_string(operand));
    }
    const usize names = next_ + (inst_.type.kind == Kind::none ? 0 : inst_.type.lanes);
    for (const PtxPiece& piece : split_ptx(inst_.text)) {
      require(!piece.operand || *piece.operand < names,
              "its text has %{}, but only {} registers are given, results first", piece.operand.value_or(0), names);
    }
    if (inst_.type.kind == Kind::none) return {};
    require(fits_register(inst_.type.dtype), "a register cannot hold {}", name_of(inst_.type.dtype));
    return inst_.type.element();
  }

  /// A view, and a constant for each side of the box.
  Type tensor_map() {
    require(peek().type.kind == Kind::view && peek().op != Op::tensor_map, "it needs a View");
    const Type view = take().type;
    require(view.lanes == 1, "it needs a View of real numbers");
    require(view.rank >= 1 && view.rank <= max_map_rank, "it has from 1 to {} axes, not {}", max_map_rank, view.rank);
    u64 side = 0;
    u64 bytes = view.bytes();
    for (unsigned axis = 0; axis < view.rank; ++axis) {
      require(peek().op == Op::constant, "the sides of its box are constants");
      side = take(u32_type).attr(Attr::bits);
      require(side >= 1 && side <= 256, "a side of its box is from 1 to 256, not {}", side);
      bytes *= side;
    }
    const u64 row = side * view.bytes();
    const auto swizzle = inst_.attr<Swizzle>(Attr::swizzle);
    require(row % bulk_alignment == 0, "a row of its box has {} bytes, which is not a multiple of 16", row);
    require(swizzle == Swizzle::none || row == row_bytes(swizzle),
            "a row of its box has {} bytes, but its swizzle needs {}", row, row_bytes(swizzle));
    require(bytes <= 227 * 1024, "its box has {} bytes, which no shared memory holds", bytes);
    return view;
  }

  /// Which barrier, and how many units meet there.
  void named_barrier() {
    if (const Inst& id = take(u32_type); id.op == Op::constant) {
      const u64 number = id.attr(Attr::bits);
      require(number >= 1 && number <= 15, "named barriers are numbered from 1 to 15, not {}", number);
    }
    require(peek().op == Op::constant, "its count of units is a constant");
    const u64 units = take(u32_type).attr(Attr::bits);
    require(units != 0 && units <= 1024 && units % 32 == 0, "it counts whole planes of 32 units, not {} units", units);
  }

  void barrier(Space space) {
    require(place(space, {.writes = true, .alignment = sizeof(u64)}).type.element() == u64_type, "a barrier is a u64");
  }

  /// To, from, and how many of its elements are read. The others become zero.
  void copy_async() {
    const u64 count = inst_.attr(Attr::count);
    const u64 bytes = std::min<u64>(count, 32) * peek().type.bytes();
    require(is_among(bytes, {4, 8, 16}), "it copies 4, 8 or 16 bytes, not {} elements of {}", count,
            peek().type.bytes());
    const auto alignment = static_cast<u32>(bytes);
    const Inst& to = place(Space::own_shared, {.writes = true, .alignment = alignment, .elements = count});
    require_same_elements(to, place(Space::global, {.alignment = alignment}));
    places_[1].count_operand = next_;
    take(u64_type);
  }

  /// After both places comes the count of elements, unless a tensor map gives it.
  void bulk_size(const Inst& far, Place& shared) {
    if (far.op != Op::tensor_map) {
      places_[0].count_operand = places_[1].count_operand = next_;
      take(u64_type);
      return;
    }
    for (const u32 side : box_of(function_, far)) shared.elements *= side;
    // The pattern of a swizzle repeats every eight rows.
    require_aligned_array(shared, std::max(box_alignment, 8 * row_bytes(far.attr<Swizzle>(Attr::swizzle))));
  }

  /// To, from, perhaps a count, the barrier, and a mask of the groups that receive it, or zero for no multicast.
  void bulk_load() {
    const bool to_remote = peek().type.is_memory() && is_remote();
    const Inst& to = place(Space::any_shared, {.writes = true, .alignment = bulk_alignment});
    const Inst& from =
        place(peek().type.is_global() ? Space::global : Space::own_shared, {.alignment = bulk_alignment});
    require_same_elements(to, from);
    require(from.type.is_global() || to_remote, "from shared memory, it copies only to another group's");
    bulk_size(from, places_[0]);
    require(peek().type.is_memory() && is_remote() == to_remote, "its barrier must be in the group that receives it");
    barrier(Space::any_shared);
    take(u32_type);
    require(is_zero(function_, inst_.operands[next_ - 1]) || !to_remote,
            "a multicast names the places in the group's own shared memory");
  }

  /// To, from, and perhaps a count.
  void bulk_store() {
    const Inst& to = place(Space::global, {.writes = true, .alignment = bulk_alignment});
    require_same_elements(to, place(Space::own_shared, {.alignment = bulk_alignment}));
    bulk_size(to, places_[1]);
    const auto reduce = inst_.attr<Reduce>(Attr::reduce);
    require(can_reduce(reduce, to.type.dtype, to.op == Op::tensor_map), "the hardware cannot reduce {} with {}",
            name_of(to.type.dtype), info(Attr::reduce).choices[static_cast<usize>(reduce)]);
  }

  /// One lane's fragments of A, B and C. Their sizes give the shape.
  Type mma() {
    const Type a = take_value();
    const Type b = take_value();
    const Type c = take_value();
    const bool is_16_rows = a.lanes == 2 * b.lanes && c.lanes == 4;
    bool exists = is_16_rows && is_among(b.bytes(), {4, 8});
    if (a.dtype == DType::f64) {
      exists = c.dtype == DType::f64 &&
               (is_16_rows ? is_among(b.lanes, {1, 2, 4}) : a.lanes == 1 && b.lanes == 1 && c.lanes == 2);
    } else if (is_byte_integer(a.dtype)) {
      exists = exists && c.dtype == DType::i32;
    } else if (is_byte_float(a.dtype)) {
      exists = exists && b.lanes == 8 && c.dtype == DType::f32;
    } else {
      exists = exists && is_among(a.dtype, {DType::f16, DType::bf16, DType::tf32}) &&
               (c.dtype == DType::f32 || (c.dtype == DType::f16 && a.dtype == DType::f16));
    }
    require(exists && can_multiply(a.dtype, b.dtype), "no tensor core instruction takes fragments of {}, {} and {}",
            to_string(a), to_string(b), to_string(c));
    return c;
  }

  /// Each lane names one row of 16 bytes, and holds 4 bytes of each matrix.
  void matrix_rows(Type fragments, bool writes) {
    const Type memory = peek().type;
    require(memory.lanes == 1 && memory.dtype != DType::boolean && memory.bytes() <= 4,
            "it moves numbers of at most 4 bytes");
    place(Space::own_shared, {.writes = writes, .alignment = 16, .elements = 16 / memory.bytes()});
    require(fragments.is_value() && fragments.dtype == memory.dtype && is_among(fragments.bytes(), {4, 8, 16}),
            "it moves 1, 2 or 4 matrices of {}, not fragments of {}", name_of(memory.dtype), to_string(fragments));
    require(inst_.attr(Attr::transposed) <= (memory.bytes() == 2 ? 1 : 0), "it transposes only 16-bit elements");
  }

  void descriptor() {
    place(Space::own_shared, {.alignment = 16, .elements = inst_.attr(Attr::count)});
    const u32 pattern = 8 * row_bytes(inst_.attr<Swizzle>(Attr::swizzle));
    if (inst_.attr<Swizzle>(Attr::swizzle) != Swizzle::none) require_aligned_array(places_[0], pattern);
    places_[0].alignment = 16;
    for (const Attr attr : {Attr::leading, Attr::stride}) {
      const u64 bytes = inst_.attr(attr);
      require(bytes % 16 == 0 && bytes < 1U << 18, "an offset is a multiple of 16 bytes below 2^18, not {}", bytes);
    }
  }

  /// A as a descriptor or a variable of fragments, B's descriptor, whether to add to the accumulators, and those.
  void wgmma() {
    const DType a = factor_types.at(inst_.attr(Attr::a_type));
    const DType b = factor_types.at(inst_.attr(Attr::b_type));
    require(can_multiply(a, b), "it cannot multiply {} by {}", name_of(a), name_of(b));
    const u64 transposed = inst_.attr(Attr::transposed);
    require(transposed == 0 || size_of(a) == 2, "only 16-bit matrices may have their rows or columns contiguous");
    if (peek().type.kind == Kind::var) {
      take({Kind::var, a, static_cast<u16>(16 / size_of(a))});
      require((transposed & 1) == 0, "fragments in registers cannot be transposed");
    } else {
      take(u64_type);
    }
    take(u64_type);
    take(bool_type);
    std::vector<Id> sums(inst_.operands.begin() + static_cast<i64>(next_), inst_.operands.end());
    const usize columns = 2 * sums.size();
    const usize step = is_byte_integer(a) && columns > 24 ? 16 : 8;
    require(columns >= 8 && columns <= 256 && columns % step == 0,
            "its result has a multiple of {} columns, up to 256, not {}", step, columns);
    for (usize i = 0; i < sums.size(); ++i) take({Kind::var, is_byte_integer(a) ? DType::i32 : DType::f32});
    std::ranges::sort(sums);
    require(std::ranges::adjacent_find(sums) == sums.end(), "an accumulator is given twice");
  }

  const Function& function_;
  const Inst& inst_;
  usize next_ = 0;
  std::vector<Place> places_;
};

}  // namespace

std::vector<Place> places_of(const Function& function, const Inst& inst) { return Signature(function, inst).run(); }

}  // namespace ruda::ir
