#include "kernels/builtin.hpp"

#include <algorithm>
#include <charconv>

#include <ruda/ir/error.hpp>

#include "support/format.hpp"
#include "system/text.hpp"

namespace ruda::cli {
namespace {

std::vector<std::vector<Builtin> (*)()>& op_tables() {
  static std::vector<std::vector<Builtin> (*)()> tables;
  return tables;
}

}  // namespace

RegisterOps::RegisterOps(std::vector<Builtin> (*table)()) { op_tables().push_back(table); }

const std::vector<Builtin>& builtins() {
  static const std::vector<Builtin> all = [] {
    std::vector<Builtin> rows = example_kernels();
    const auto examples = std::ssize(rows);
    for (const auto table : op_tables()) std::ranges::move(table(), std::back_inserter(rows));
    std::ranges::sort(rows.begin() + examples, rows.end(), {}, &Builtin::name);
    return rows;
  }();
  return all;
}

const Builtin* find_builtin(std::string_view name) {
  const auto found = std::ranges::find(builtins(), name, &Builtin::name);
  return found == builtins().end() ? nullptr : &*found;
}

DType choose_dtype(const Builtin& builtin, std::string_view text) {
  const auto chosen = text.empty() ? builtin.dtypes.begin() : std::ranges::find(builtin.dtypes, text, name_of);
  if (chosen == builtin.dtypes.end()) {
    detail::fail<ArgumentError>("{} has no {} form; --dtype takes {}", builtin.name, printable(text),
                                detail::join(dtype_names(builtin)));
  }
  return *chosen;
}

std::vector<u32> choose_shape(const Builtin& builtin, const std::string& text) {
  if (!text.empty() && builtin.shape.empty()) {
    detail::fail<ArgumentError>("{} takes no --shape: one kernel serves all sizes", builtin.name);
  }
  if (!text.empty() && text.find('=') == std::string::npos) {
    std::vector<u32> sizes = parse_sizes("--shape", text);
    if (sizes.size() == builtin.shape.size()) return sizes;
    detail::fail<ArgumentError>("the --shape of {} has {}, not {}; its default is {}", builtin.name,
                                count_of(builtin.shape.size(), "size"), sizes.size(), describe_shape(builtin));
  }

  std::vector<u32> sizes(builtin.shape.size());
  for (const std::string& item : split(text, ",")) {
    const std::string name = item.substr(0, item.find('='));
    const auto extent = std::ranges::find(builtin.shape, name, &Extent::name);
    if (extent == builtin.shape.end()) {
      detail::fail<ArgumentError>("{} has no size named {}; its default --shape is {}", builtin.name, printable(name),
                                  describe_shape(builtin));
    }
    u32& size = sizes[extent - builtin.shape.begin()];
    if (size != 0) detail::fail<ArgumentError>("--shape gives {} twice", name);
    const char* end = item.data() + item.size();
    const auto [stop, error] = std::from_chars(item.data() + std::min(name.size() + 1, item.size()), end, size);
    if (error != std::errc{} || stop != end || size == 0) {
      detail::fail<ArgumentError>("--shape takes a positive 32-bit size after each name, as in {}={}, not {}", name,
                                  extent->by_default, printable(item));
    }
  }
  for (usize i = 0; i < sizes.size(); ++i) {
    if (sizes[i] == 0) sizes[i] = builtin.shape[i].by_default;
  }
  return sizes;
}

std::vector<u32> parse_sizes(std::string_view option, const std::string& text) {
  std::vector<u32> sizes;
  const char* end = text.data() + text.size();
  for (const char* next = text.data();; ++next) {
    u32 size = 0;
    const auto [stop, error] = std::from_chars(next, end, size);
    if (error != std::errc{} || size == 0 || (stop != end && *stop != ',' && *stop != 'x')) {
      detail::fail<ArgumentError>("{} takes positive 32-bit sizes with commas between, as in 32,8, not {}", option,
                                  printable(text));
    }
    sizes.push_back(size);
    next = stop;
    if (next == end) return sizes;
  }
}

std::vector<std::string_view> dtype_names(const Builtin& builtin) {
  std::vector<std::string_view> names(builtin.dtypes.size());
  std::ranges::transform(builtin.dtypes, names.begin(), name_of);
  return names;
}

std::string describe_shape(const Builtin& builtin) {
  std::string text;
  for (const Extent& extent : builtin.shape) {
    text += detail::format("{}{}={}", text.empty() ? "" : ",", extent.name, extent.by_default);
  }
  return text;
}

}  // namespace ruda::cli
