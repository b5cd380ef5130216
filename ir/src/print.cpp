#include <ruda/ir/text.hpp>

#include <cmath>

#include "scalar_bits.hpp"
#include "spelling.hpp"
#include "support/format.hpp"

namespace ruda::ir {
namespace {

using detail::format;

/// The shortest text that reads back to the same bits. A NaN has many patterns, so it is written as one. So is a
/// value of a storage format that no conversion gives.
std::string constant_text(const Inst& constant) {
  const u64 bits = constant.attr(Attr::bits);
  const DType dtype = constant.type.dtype;
  const bool is_unusual = is_storage_format(dtype) &&
                          detail::encode_storage(detail::decode_storage(static_cast<u32>(bits), dtype), dtype) != bits;
  return visit({dtype, bits}, [&](auto value) {
    return is_unusual || std::isnan(value) ? format("{:#x}", bits) : format("{}", value);
  });
}

class Printer {
 public:
  Printer(const Function& function, PrintOptions options) : function_(function), options_(options) {}

  std::string run() && {
    out_ = format("{} {}\nkernel {}", text_magic, text_version, quote(function_.name));
    for (const BoundField& field : bound_fields) {
      if (const u32 bound = function_.bounds.*field.member; bound != 0) out_ += format(" {}={}", field.name, bound);
    }
    region(function_.body, 0);
    out_ += '\n';
    return std::move(out_);
  }

 private:
  void region(const Region& insts, usize indent) {
    out_ += " {\n";
    for (const Id id : insts) {
      out_.append(indent + 2, ' ');
      instruction(id, indent + 2);
      out_ += '\n';
    }
    out_.append(indent, ' ');
    out_ += '}';
  }

  void instruction(Id id, usize indent) {
    const Inst& inst = function_[id];
    const bool has_result = inst.type.kind != Kind::none;
    if (has_result) out_ += format("%{} = ", id);
    out_ += info(inst.op).name;
    for (usize i = 0; i < inst.operands.size(); ++i) out_ += format("{} %{}", i == 0 ? "" : ",", inst.operands[i]);
    attributes(inst);
    if ((options_.texts || holds_ptx(inst.op)) && !inst.text.empty()) out_ += ' ' + quote(inst.text);
    if (has_result) out_ += " : " + to_string(inst.type);
    if (options_.locations) location(inst.location);
    for (usize i = 0; i < inst.regions.size(); ++i) {
      if (i != 0) out_ += " else";
      region(inst.regions[i], indent);
    }
  }

  void attributes(const Inst& inst) {
    for (usize i = 0; i < max_attrs; ++i) {
      const Attr attr = info(inst.op).attrs[i];
      const u64 value = inst.attrs[i];
      const AttrInfo& about = info(attr);
      // A default is left out, except where it says what the instruction does.
      const bool is_verb = attr == Attr::atomic || attr == Attr::shuffle || attr == Attr::combine ||
                           attr == Attr::lane || attr == Attr::feature || attr == Attr::a_type || attr == Attr::b_type;
      if (attr == Attr::bits) {
        out_ += ' ' + constant_text(inst);
      } else if (value != 0 || is_verb) {
        out_ += about.choices.empty() ? format(" {}={}", about.name, value)
                                      : format(" {}={}", about.name, about.choices[value]);
      }
    }
  }

  /// A file is named only where it changes.
  void location(Location where) {
    if (where.line == 0) return;
    out_ += file_ == where.file ? format(" @{}", where.line)
                                : format(" @{}:{}", quote(function_.files[where.file]), where.line);
    file_ = where.file;
  }

  const Function& function_;
  PrintOptions options_;
  std::string out_;
  u32 file_ = ~u32{0};
};

}  // namespace

std::string print(const Function& function, PrintOptions options) { return Printer(function, options).run(); }

std::string quote(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (c == '"' || c == '\\') {
      quoted += {'\\', c};
    } else if (c == '\n') {
      quoted += "\\n";
    } else if (byte < 0x20 || byte == 0x7f) {
      quoted += format("\\x{:02x}", byte);
    } else {
      quoted += c;
    }
  }
  return quoted + '"';
}

}  // namespace ruda::ir
