#include <algorithm>
#include <cmath>
#include <ostream>

#include <ruda/tensor/printing.hpp>

#include "ops/types.hpp"

namespace ruda {
namespace tensors {
namespace {

using Texts = std::vector<std::string>;

constexpr u32 max_precision = 30;

/// Copies both ends of each axis, from this one on, that is longer in `from`.
void copy_ends(const Tensor& from, const Tensor& to, int axis = 0) {
  if (from.shape() == to.shape()) {
    to.copy_from(from);
    return;
  }
  const usize length = from.shape()[axis];
  const usize shown = to.shape()[axis];
  if (length == shown) return copy_ends(from, to, axis + 1);
  copy_ends(from.slice(axis, 0, shown / 2), to.slice(axis, 0, shown / 2), axis + 1);
  copy_ends(from.slice(axis, length - shown / 2, length), to.slice(axis, shown / 2, shown), axis + 1);
}

/// One notation for all of some floats, in which none but zero looks like zero.
class Notation {
 public:
  Notation(const std::vector<complex128>& values, u32 precision) : precision_(precision) {
    const f64 least_fixed = std::pow(10.0, -static_cast<f64>(precision));
    for (const complex128& value : values) {
      for (const f64 part : {value.real(), value.imag()}) {
        if (!std::isfinite(part) || part == 0) continue;
        is_whole_ = is_whole_ && part == std::trunc(part);
        is_scientific_ = is_scientific_ || std::abs(part) >= 1e8 || std::abs(part) < least_fixed;
      }
    }
  }

  std::string operator()(f64 value) const {
    if (std::isnan(value)) return "nan";
    if (std::isinf(value)) return value < 0 ? "-inf" : "inf";
    if (is_scientific_) return format("{:.{}e}", value, precision_);
    return is_whole_ ? format("{:.0f}.", value) : format("{:.{}f}", value, precision_);
  }

 private:
  u32 precision_;
  bool is_whole_ = true;
  bool is_scientific_ = false;
};

template <class T>
Texts exact_texts(const Tensor& tensor) {
  Texts texts;
  for (const T value : tensor.to_vector<T>()) texts.push_back(format("{}", value));
  return texts;
}

Texts texts_of(const Tensor& tensor, u32 precision) {
  if (tensor.dtype() == DType::boolean) return exact_texts<bool>(tensor);
  if (is_integer(tensor.dtype()))
    return tensor.dtype() == DType::u64 ? exact_texts<u64>(tensor) : exact_texts<i64>(tensor);
  const std::vector values = (is_complex(tensor.dtype()) ? tensor : tensor.to(DType::f64)).to_vector<complex128>();
  const Notation notation(values, precision);
  Texts texts;
  for (const complex128& value : values) {
    texts.push_back(notation(value.real()));
    if (!is_complex(tensor.dtype())) continue;
    const std::string imag = notation(value.imag());
    texts.back() += format("{}{}i", imag[0] == '-' ? "" : "+", imag);
  }
  return texts;
}

/// Lays the texts of the shown elements out in columns.
class Page {
 public:
  Page(const Shape& whole, const Shape& shown, Texts texts, usize line_width)
      : whole_(whole), shown_(shown), texts_(std::move(texts)), line_width_(line_width) {
    for (const std::string& each : texts_) width_ = std::max(width_, each.size());
    write(0);
  }

  std::string text;

 private:
  void write(usize axis) {
    if (axis == shown_.rank()) {
      const std::string& element = texts_[next_++];
      text += std::string(width_ - element.size(), ' ') + element;
      return;
    }
    const usize count = shown_[axis];
    text += '[';
    for (usize i = 0; i < count; ++i) {
      if (i == count / 2 && count != whole_[axis]) {
        separate(axis, 3);
        text += "...";
      }
      if (i != 0) separate(axis, width_);
      write(axis + 1);
    }
    text += ']';
  }

  /// Each further axis within the parts adds a line between them.
  void separate(usize axis, usize next_width) {
    text += ',';
    usize lines = shown_.rank() - 1 - axis;
    const usize column = text.size() - (text.rfind('\n') + 1);
    if (lines == 0 && column + next_width + 2 > line_width_) lines = 1;
    text += lines == 0 ? " " : std::string(lines, '\n') + std::string(axis + 1, ' ');
  }

  Shape whole_;
  Shape shown_;
  Texts texts_;
  usize line_width_;
  usize width_ = 0;
  usize next_ = 0;
};

std::string elements_of(const Tensor& tensor, const PrintOptions& options) {
  if (tensor.element_count() == 0) return "[]";
  const bool abbreviates = tensor.element_count() > options.threshold;
  Shape shape;
  for (const usize extent : tensor.shape())
    shape.push_back(abbreviates && (extent - 1) / 2 >= options.edge ? 2 * options.edge : extent);
  Tensor shown = tensor;
  if (shape != tensor.shape()) {
    shown = Tensor::empty(tensor.client(), shape, tensor.dtype());
    copy_ends(tensor, shown);
  }
  return Page(tensor.shape(), shape, texts_of(shown, options.precision), options.line_width).text;
}

}  // namespace
}  // namespace tensors

std::string to_string(const Tensor& tensor, const PrintOptions& options) {
  using namespace tensors;
  if (options.edge == 0) refuse("to_string", "the edge is 0, but must be at least 1");
  if (options.precision > max_precision)
    refuse("to_string", format("the precision is {}, but must be at most {}", options.precision, max_precision));
  if (!tensor.is_defined()) return "(no tensor)";
  return format("{} ({} on {}{})", elements_of(tensor.detach(), options), describe(tensor), tensor.device().id,
                tensor.requires_grad() ? ", requires grad" : "");
}

std::ostream& operator<<(std::ostream& out, const Tensor& tensor) { return out << to_string(tensor); }

}  // namespace ruda
