#include "export/header.hpp"

#include <ruda/codegen/detail/abi.hpp>
#include <ruda/codegen/detail/footprint.hpp>
#include <ruda/ir/text.hpp>
#include <ruda/version.hpp>

#include "export/embedded.hpp"
#include "support/format.hpp"

namespace ruda::cli {
namespace {

using detail::format;
using ir::Kind;
using ir::Op;

// export/support.h spells these out.
static_assert(sizeof(detail::abi::Failure) == 48 && offsetof(detail::abi::Mailbox, failure) == 0);
static_assert(sizeof(detail::abi::Status) == 16 && offsetof(detail::abi::Status, mailbox) == 8);
static_assert(codegen::small_limit == 1 << 30 && codegen::vector_alignment == 16 && ir::max_map_rank == 5);

bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
bool is_plain(char c) { return is_letter(c) || (c >= '0' && c <= '9'); }

std::string c_string(std::string_view text) {
  std::string literal = "\"";
  for (const char c : text) {
    const bool stays = is_plain(c) || std::string_view(" _.,:()[]{}<>=+-").find(c) != std::string_view::npos;
    literal += stays ? std::string(1, c) : format("\\{:03o}", static_cast<u8>(c));
  }
  return literal + '"';
}

/// Floats that C lacks are their bits.
std::string c_type(DType dtype) {
  if (dtype == DType::f32 || dtype == DType::tf32) return "float";
  if (dtype == DType::f64) return "double";
  return format("{}int{}_t", is_signed_integer(dtype) ? "" : "u", 8 * size_of(dtype));
}

/// The end of the driver's name for a tensor map's elements.
std::string map_type(DType dtype) {
  const bool is_float = dtype == DType::f16 || dtype == DType::f32;
  const bool is_signed = dtype == DType::i32 || dtype == DType::i64;
  if (dtype == DType::bf16) return "BFLOAT16";
  return format("{}{}", is_float ? "FLOAT" : (is_signed ? "INT" : "UINT"), 8 * size_of(dtype));
}

/// As words, which gives the driver the alignment and the final zero that it wants.
std::string c_array(const std::string& name, std::string bytes) {
  bytes.resize(bytes.size() / sizeof(u64) * sizeof(u64) + sizeof(u64));
  std::string text = format("static const uint64_t {}[] = {{", name);
  for (usize at = 0; at < bytes.size(); at += sizeof(u64)) {
    u64 word = 0;
    std::memcpy(&word, &bytes[at], sizeof word);
    text += format("{}{:#x},", at % 48 == 0 ? "\n  " : "", word);
  }
  return text + "\n};\n";
}

class Writer {
 public:
  Writer(std::string name, const ir::Function& function)
      : name_(std::move(name)), function_(function), footprint_(function) {}

  std::string images(const std::vector<ExportedImage>& all) const {
    std::string arrays;
    std::string rows;
    for (const auto& [target, is_ptx, general, typical] : all) {
      const std::string stem = format("{}_detail_{}", name_, target.name());
      arrays += c_array(stem + "_general", general) + (typical.empty() ? "" : c_array(stem, typical));
      rows += format("  {{{}, {:d}, {:d}, {:d}, {{{}_general, {}}}}},\n", target.sm, target.specific, is_ptx,
                     target.has(ir::Feature::bulk_copy), stem, typical.empty() ? "0" : stem);
    }
    return arrays + table("RudaImage", "images", rows, "0, 0, 0, 0, {0, 0}");
  }

  std::string parameters() const {
    std::string rows;
    for (const auto& [type, offset, is_accessed, is_written] : footprint_.params) {
      const char* value = type == ir::Type::of(DType::u64) ? "count" : "value";
      const char* kind = type.kind == Kind::view ? "view" : (type.kind == Kind::array ? "array" : value);
      rows += format("  {{ruda_kind_{}, {}, {}, {}, {}, {:d}, {:d}}},\n", kind, offset, type.bytes(),
                     size_of(type.dtype), type.rank, is_accessed, is_written);
    }
    return table("RudaParameter", "parameters", rows, "ruda_kind_value, 0, 0, 0, 0, 0, 0");
  }

  std::string maps() const {
    std::string rows;
    for (const detail::TensorMapUse& map : footprint_.tensor_maps) {
      rows += format("  {{{}, RUDA_DETAIL_MAP_TYPE({}), {}, {:d}, {{{}}}}},\n", map.param,
                     map_type(function_[map.param].type.dtype), static_cast<int>(map.swizzle), map.is_stored(function_),
                     detail::join(map.box));
    }
    return table("RudaMap", "maps", rows, "0, 0, 0, 0, {0}");
  }

  std::string sites(bool is_checked) const {
    std::string rows;
    for (ir::Id id = 0; id < function_.insts.size(); ++id) {
      const ir::Inst& inst = function_[id];
      const bool is_access = inst.is_access() && function_[inst.operands[0]].type.is_memory();
      const bool has_check = is_access || inst.op == Op::slice || ir::info(inst.op).rule == ir::Rule::hardware;
      if (inst.op != Op::fail && !(is_checked && has_check)) continue;
      const std::string line = function_.describe(inst.location);
      const std::string place = format("kernel {}{}: ", function_.name, line.empty() ? "" : " (" + line + ")");
      rows +=
          format("  {{{}, {:d}, {}}},\n", id, is_access, c_string((place + describe(inst, is_access)).substr(0, 500)));
    }
    return table("RudaSite", "sites", rows, "0, 0, 0");
  }

  std::string description(const codegen::Variant& variant) const {
    return format(
        "static const RudaDescription {0}_detail = {{\n  {1}, {0}_detail_parameters, {0}_detail_maps, "
        "{0}_detail_images, {0}_detail_sites,\n  {2}, {3}, {4:d}, {5:d}, {6:d}, {{{7}}}\n}};\n",
        name_, c_string(footprint_.entry), footprint_.status_offset, footprint_.dynamic_shared_bytes(),
        footprint_.takes_dynamic_shared, footprint_.syncs_grid, variant.flat_grid, detail::join(variant.units));
  }

  std::string functions() const {
    std::string list;
    std::string body;
    for (usize i = 0; i < footprint_.params.size(); ++i) add_parameter(i, list, body);
    return format(R"(
/* Loads the kernel in the current context. End with ruda_unload. */
static inline CUresult {0}_load(RudaKernel* kernel) {{ return ruda_detail_load(kernel, &{0}_detail); }}

/* Queues a run, in that context. Lengths, shapes and strides count elements. */
static inline CUresult {0}_launch(
    const RudaKernel* kernel, RudaLaunch launch{1}) {{
  uint64_t arguments[{3}] = {{0}};
  void* pointers[{4}];
  RudaEncodedMap maps[{5}];
{2}  return ruda_detail_launch(kernel, &{0}_detail, launch, arguments, pointers, maps);
}}
)",
                  name_, list, body, footprint_.argument_bytes / 8 + 1,
                  footprint_.argument_bytes / 8 + footprint_.params.size() + footprint_.tensor_maps.size(),
                  footprint_.tensor_maps.size() + 1);
  }

 private:
  std::string table(const char* type, const char* suffix, const std::string& rows, const char* end) const {
    return format("static const {} {}_detail_{}[] = {{\n{}  {{{}}}\n}};\n", type, name_, suffix, rows, end);
  }

  std::string describe(const ir::Inst& inst, bool is_access) const {
    if (inst.op == Op::fail) return "assertion failed" + (inst.text.empty() ? "" : ": " + inst.text);
    if (!is_access) return format("{} failed its check", ir::info(inst.op).name);
    const ir::Id root = function_.root_of(inst.operands[0]);
    const std::string unnamed = root < footprint_.params.size() ? format("argument {}", root) : "an array";
    return (inst.op == Op::load ? "read of " : "write to ") +
           (function_[root].text.empty() ? unnamed : function_[root].text);
  }

  /// Its own name if no other parameter has that.
  std::string parameter_name(usize index) const {
    const auto name_of = [&](usize i) {
      return function_.insts[i].text.empty() ? "" : c_identifier(function_.insts[i].text);
    };
    std::string name = name_of(index);
    for (usize i = 0; i < footprint_.params.size(); ++i) {
      if (i != index && name_of(i) == name) name.clear();
    }
    return name.empty() || name.starts_with("argument") ? format("argument{}", index) : name;
  }

  /// Each name gets a suffix, so none is a keyword.
  void add_parameter(usize index, std::string& list, std::string& body) const {
    const ir::Type type = footprint_.params[index].type;
    const usize offset = footprint_.params[index].offset;
    const std::string name = parameter_name(index);
    const auto copy = [&](usize at, const std::string& source, usize bytes) {
      body += format("  memcpy((char*)arguments + {}, {}, {});\n", at, source, bytes);
    };
    list += ",\n    ";
    if (type.is_scalar()) {
      list += format("{} {}_value", c_type(type.dtype), name);
      if (type.dtype == DType::boolean) body += format("  {0}_value = {0}_value != 0;\n", name);
      return copy(offset, format("&{}_value", name), type.bytes());
    }
    if (!type.is_global()) {
      list += format("const void* {}_bytes /* {} of them, on the host */", name, type.bytes());
      return copy(offset, name + "_bytes", type.bytes());
    }
    list +=
        format("{}{}* {}_data, ", type.writable ? "" : "const ", type.lanes == 1 ? c_type(type.dtype) : "void", name);
    copy(offset, format("&{}_data", name), 8);
    if (type.kind == Kind::array) {
      list += format("uint64_t {}_length", name);
      return copy(offset + 8, format("&{}_length", name), 8);
    }
    const usize axes_bytes = usize{8} * type.rank;
    list += format("const uint64_t* {0}_shape, const int64_t* {0}_strides /* {1} of each */", name, type.rank);
    copy(offset + 8, name + "_shape", axes_bytes);
    copy(offset + 8 + axes_bytes, name + "_strides", axes_bytes);
  }

  std::string name_;
  const ir::Function& function_;
  detail::Footprint footprint_;
};

}  // namespace

std::string c_identifier(std::string_view text) {
  constexpr usize max_length = 100;
  std::string name = !text.empty() && is_letter(text[0]) ? "" : "kernel_";
  for (const char c : text.substr(0, max_length)) name += is_plain(c) ? c : '_';
  return name;
}

std::string export_header(const std::string& name, const ir::Function& function, const codegen::Variant& variant,
                          std::vector<ExportedImage> images) {
  std::ranges::sort(images, {}, [](const auto& image) { return std::pair(image.target.sm, image.target.specific); });
  const Writer writer(name, function);
  return format("/* Written by `ruda export` {0}, in format 1. {1}_load and {1}_launch are at the end. */\n\n{2}\n",
                library_version, name, export_support) +
         format("#ifndef RUDA_EXPORTED_{0}\n#define RUDA_EXPORTED_{0}\n\n", name) + writer.images(images) +
         writer.parameters() + writer.maps() + writer.sites(variant.checked) + writer.description(variant) +
         writer.functions() + "\n#endif\n";
}

}  // namespace ruda::cli
