#include "features.hpp"

#include <algorithm>

#include <ruda/ir/error.hpp>
#include <ruda/ir/hardware.hpp>

#include "format_features.hpp"
#include "support/format.hpp"

namespace ruda::codegen {
namespace {

using ir::Feature;
using ir::Op;

struct Requirement {
  std::string_view name;
  unsigned sm;
  unsigned ptx;
  bool is_specific = false;
};

// In the order of `ir::Feature`.
constexpr std::array<Requirement, 12> requirements{{{"inline PTX", 75, 0},
                                                    {"mma_sync with these types", 80, 70},
                                                    {"copy_async (cp.async)", 80, 70},
                                                    {"a Barrier (mbarrier)", 80, 71},
                                                    {"mma_sync on 8-bit floats", 89, 84},
                                                    {"mma_sync on f64 with 16 rows", 90, 78},
                                                    {"stmatrix", 90, 78},
                                                    {"a bulk copy, or its barrier or fence (cp.async.bulk)", 90, 80},
                                                    {"a cluster, or its scope,", 90, 80},
                                                    {"programmatic dependent launch", 90, 78},
                                                    {"wgmma", 90, 80, true},
                                                    {"changing the register limit (setmaxnreg)", 90, 80, true}}};

constexpr unsigned cache_policy_ptx = 74;
constexpr unsigned newest_ptx = 90;

const Requirement& requirement_of(Feature feature) { return requirements.at(static_cast<usize>(feature)); }

bool has_hardware(const Target& target, Feature feature) {
  const Requirement& needed = requirement_of(feature);
  if (!target.is_gpu()) return feature != Feature::inline_ptx;
  return needed.is_specific ? target.specific && target.sm == needed.sm : target.sm >= needed.sm;
}

bool driver_reads(const Target& target, unsigned ptx) { return target.max_ptx == 0 || ptx <= target.max_ptx; }

/// The version that an instruction needs beyond that of its feature.
unsigned own_ptx(const ir::Inst& inst, const Target& target) {
  switch (inst.op) {
    case Op::fast_tanh: return 70;
    case Op::mma:
    case Op::ldmatrix: return 65;
    case Op::hinted: return target.sm >= 80 && driver_reads(target, cache_policy_ptx) ? cache_policy_ptx : 0;
    case Op::wgmma: {
      const DType a = ir::factor_types.at(inst.attr(ir::Attr::a_type));
      return is_integer(a) && inst.attr(ir::Attr::a_type) != inst.attr(ir::Attr::b_type) ? 84 : 0;
    }
    // Nobody knows what a user's text needs.
    case Op::ptx:
    case Op::ptx_module: return target.max_ptx != 0 ? target.max_ptx : newest_ptx;
    default: return 0;
  }
}

void collect(const ir::Function& function, const ir::Region& region, const Target& target, std::vector<ir::Id>& ids) {
  for (const ir::Id id : region) {
    ids.push_back(id);
    for (usize i = 0; i < function[id].regions.size(); ++i) {
      if (can_run(function, function[id], i, target)) collect(function, function[id].regions[i], target, ids);
    }
  }
}

/// Returns the PTX version that the feature needs.
unsigned require(Feature feature, const Target& target, const std::string& line) {
  const Requirement& needed = requirement_of(feature);
  if (has_hardware(target, feature)) return needed.ptx;
  const std::string targets = feature == Feature::inline_ptx
                                  ? "a GPU"
                                  : detail::format("sm_{}{}", needed.sm, needed.is_specific ? "a" : " or newer");
  const std::string advice =
      line.empty() ? ""
                   : detail::format("; give other targets another way with if_target(Feature::{}, ...).else_(...)",
                                    ir::info(ir::Attr::feature).choices[static_cast<usize>(feature)]);
  detail::fail<CompileError>("{}{}{} needs {}{}", line, line.empty() ? "" : ": ", needed.name, targets, advice);
}

}  // namespace

bool Target::has(Feature feature) const {
  return has_hardware(*this, feature) && driver_reads(*this, requirement_of(feature).ptx);
}

bool can_run(const ir::Function& function, const ir::Inst& owner, usize region, const Target& target) {
  if (owner.op != Op::if_) return true;
  const ir::Inst& condition = function[owner.operands[0]];
  if (condition.op == Op::constant) return (condition.attr(ir::Attr::bits) != 0) == (region == 0);
  return condition.op != Op::target_has || target.has(condition.attr<Feature>(ir::Attr::feature)) == (region == 0);
}

std::vector<ir::Id> compiled_for(const ir::Function& function, const Target& target) {
  std::vector<ir::Id> ids;
  collect(function, function.body, target, ids);
  return ids;
}

bool needs(const ir::Function& function, const Target& target, Feature feature) {
  return std::ranges::any_of(compiled_for(function, target),
                             [&](ir::Id id) { return ir::feature_of(function, function[id]) == feature; });
}

ir::Cache usable_hint(const ir::Inst& hint, const Target& target) {
  const auto cache = hint.attr<ir::Cache>(ir::Attr::cache);
  return own_ptx(hint, target) != 0 || cache == ir::Cache::l2_only ? cache : ir::Cache::normal;
}

unsigned ptx_version(const ir::Function& function, const Target& target) {
  unsigned version = function.bounds.cluster_size() > 1 ? require(Feature::clusters, target, "") : 0;
  for (const ir::Id id : compiled_for(function, target)) {
    const ir::Inst& inst = function[id];
    version = std::max(version, own_ptx(inst, target));
    if (const auto feature = ir::feature_of(function, inst)) {
      version = std::max(version, require(*feature, target, function.describe(inst.location)));
    }
  }
  if (!target.is_gpu()) return 0;
  version = std::max({version, target.min_ptx(), format_ptx(function, target)});
  if (!driver_reads(target, version)) {
    detail::fail<CompileError>("it needs PTX {}.{}, but the driver reads at most {}.{}; update the driver",
                               version / 10, version % 10, target.max_ptx / 10, target.max_ptx % 10);
  }
  return version;
}

}  // namespace ruda::codegen
