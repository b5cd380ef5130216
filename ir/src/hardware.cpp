#include <ruda/ir/hardware.hpp>

#include <charconv>

namespace ruda::ir {
namespace {

std::optional<Feature> mma_feature(Type a) {
  if (a.dtype == DType::f16 && a.lanes == 4) return std::nullopt;
  if (a.dtype == DType::e4m3 || a.dtype == DType::e5m2) return Feature::mma_fp8;
  return a.dtype == DType::f64 && a.lanes > 1 ? Feature::mma_wide_f64 : Feature::mma;
}

}  // namespace

Descriptor Descriptor::of(const Inst& descriptor, u64 start) {
  return {start, descriptor.attr(Attr::leading), descriptor.attr(Attr::stride),
          descriptor.attr<Swizzle>(Attr::swizzle)};
}

// The hardware numbers the swizzles from the widest.
Descriptor Descriptor::unpack(u64 bits) {
  const auto field = [&](unsigned shift) { return (bits >> shift & 0x3fff) << 4; };
  return {field(0), field(16), field(32), static_cast<Swizzle>((4 - (bits >> 62)) % 4)};
}

u64 Descriptor::pack() const {
  return start >> 4 | leading >> 4 << 16 | stride >> 4 << 32 | (4 - static_cast<u64>(swizzle)) % 4 << 62;
}

std::vector<PtxPiece> split_ptx(std::string_view text) {
  std::vector<PtxPiece> pieces;
  for (usize mark = 0; (mark = text.find('%')) != std::string_view::npos;) {
    usize number = 0;
    const auto [end, error] = std::from_chars(text.data() + mark + 1, text.data() + text.size(), number);
    if (error == std::errc::invalid_argument) {
      pieces.push_back({text.substr(0, mark + 1), std::nullopt});
      text.remove_prefix(mark + (text.substr(mark).starts_with("%%") ? 2 : 1));
    } else {
      pieces.push_back({text.substr(0, mark), error == std::errc{} ? number : ~usize{0}});
      text.remove_prefix(static_cast<usize>(end - text.data()));
    }
  }
  pieces.push_back({text, std::nullopt});
  return pieces;
}

const Inst* find_derivation(const Function& function, Id memory, Op op) {
  for (; function[memory].derives_memory(); memory = function[memory].operands[0]) {
    if (function[memory].op == op) return &function[memory];
  }
  return nullptr;
}

std::vector<u32> box_of(const Function& function, const Inst& map) {
  std::vector<u32> box;
  for (const Id side : std::span(map.operands).subspan(1)) box.push_back(function[side].attr<u32>(Attr::bits));
  return box;
}

bool is_zero(const Function& function, Id id) {
  return function[id].op == Op::constant && function[id].attr(Attr::bits) == 0;
}

std::optional<Feature> feature_of(const Function& function, const Inst& inst) {
  switch (inst.op) {
    case Op::ptx:
    case Op::ptx_module: return Feature::inline_ptx;
    case Op::mma: return mma_feature(function[inst.operands[0]].type);
    case Op::copy_async:
    case Op::copy_commit:
    case Op::copy_wait: return Feature::async_copy;
    case Op::barrier_arrive: return is_zero(function, inst.operands.back()) ? Feature::barriers : Feature::bulk_copy;
    case Op::barrier_init:
    case Op::barrier_arrive_copies:
    case Op::barrier_test:
    case Op::barrier_wait: return Feature::barriers;
    case Op::stmatrix: return Feature::stmatrix;
    case Op::barrier_expect:
    case Op::fence_async:
    case Op::bulk_load:
    case Op::bulk_store:
    case Op::bulk_commit:
    case Op::bulk_wait: return Feature::bulk_copy;
    case Op::remote:
    case Op::cluster_arrive:
    case Op::cluster_wait: return Feature::clusters;
    case Op::fence:
    case Op::atomic:
      return inst.attr<Scope>(Attr::scope) == Scope::cluster ? std::optional(Feature::clusters) : std::nullopt;
    case Op::wait_for_previous:
    case Op::allow_next: return Feature::dependent_launch;
    case Op::wgmma:
    case Op::wgmma_fence:
    case Op::wgmma_commit:
    case Op::wgmma_wait: return Feature::wgmma;
    case Op::lower_registers:
    case Op::raise_registers: return Feature::register_limits;
    default: return std::nullopt;
  }
}

}  // namespace ruda::ir
