#include <algorithm>

#include <ruda/ruda.hpp>

#include "product/output.hpp"

namespace ruda::blas {
namespace {

AnyVal scaled(const AnyVal& sum, const AnyVal& scale) {
  return sum.dtype() == DType::f64 ? AnyVal(sum.to<f64>() * scale.to<f64>()) : AnyVal(sum.to<f32>() * scale.to<f32>());
}

}  // namespace

Output::Output(Parameters& parameters, const Finish& finish) : scales_(finish.scales), function_(finish.function) {
  for (const DeviceTensor& output : finish.outputs) {
    views_.push_back(parameters.output(output.dtype(), views_.empty() ? "out" : "second_output"));
  }
  for (const EpilogueArgument::Value& argument : finish.arguments) {
    const std::string name = format("argument{}", inputs_.size());
    if (const auto* tensor = std::get_if<DeviceTensor>(&argument)) {
      inputs_.push_back(
          {{}, parameters.input(tensor->dtype(), name), {tensor->strides()[1] != 0, tensor->strides()[2] != 0}});
    } else {
      inputs_.push_back({parameters.value(std::holds_alternative<i64>(argument) ? DType::i64 : DType::f64, name), {}});
    }
  }
}

void Output::for_each_inside(const Fragment& fragment, const std::vector<std::array<u32, 2>>& offsets,
                             const std::function<void(usize)>& use) const {
  const auto is_inside = [&](std::array<u32, 2> offset) {
    return (fragment.row + offset[0] < fragment.row_end) & (fragment.column + offset[1] < views_[0].shape(2));
  };
  std::array<u32, 2> last{};
  for (const auto& [row, column] : offsets) last = {std::max(last[0], row), std::max(last[1], column)};
  if_(is_inside(last), [&] {
    for (usize i = 0; i < offsets.size(); ++i) use(i);
  }).else_([&] {
    for (usize i = 0; i < offsets.size(); ++i) {
      if (offsets[i] != last) if_(is_inside(offsets[i]), [&] { use(i); });
    }
  });
}

void Output::prefetch(const Fragment& corner, u32 rows, u32 columns) const {
  for (const Input& input : inputs_) {
    if (!input.tensor || (input.varies[0] && input.varies[1])) continue;
    const Val<usize> zero = 0;
    const Val<usize> row = input.varies[0] ? corner.row + UNIT_POS_TEAM * (rows - 1) / (plane_size - 1) : zero;
    const Val<usize> column = input.varies[1] ? corner.column + UNIT_POS_TEAM * (columns - 1) / (plane_size - 1) : zero;
    if_(UNIT_POS_TEAM < plane_size,
        [&] { ruda::prefetch({input.tensor->load({corner.batch, row, column}).handle(), {}}); });
  }
}

/// An element that several sums share, as they do a bias, is loaded once.
std::vector<AnyVal> Output::read(const Input& input, const Fragment& fragment) const {
  if (!input.tensor) return {fragment.sums.size(), input.number.value()};
  std::vector<std::array<u32, 2>> distinct;
  std::vector<usize> sources;
  for (const auto& [row, column] : fragment.offsets) {
    const std::array offset{input.varies[0] ? row : 0, input.varies[1] ? column : 0};
    sources.push_back(static_cast<usize>(std::ranges::find(distinct, offset) - distinct.begin()));
    if (sources.back() == distinct.size()) distinct.push_back(offset);
  }
  std::vector<AnyVar> loaded;
  for (usize i = 0; i < distinct.size(); ++i) loaded.emplace_back(input.tensor->dtype());
  const Val<usize> zero = 0;
  for_each_inside(fragment, distinct, [&](usize i) {
    loaded[i].set(input.tensor->load({fragment.batch, input.varies[0] ? fragment.row + distinct[i][0] : zero,
                                      input.varies[1] ? fragment.column + distinct[i][1] : zero}));
  });
  std::vector<AnyVal> values;
  values.reserve(sources.size());
  for (const usize source : sources) values.push_back(loaded[source].get());
  return values;
}

std::vector<std::vector<AnyVal>> Output::finish(const Fragment& fragment) const {
  std::vector<std::vector<AnyVal>> given;
  given.reserve(inputs_.size());
  for (const Input& input : inputs_) given.push_back(read(input, fragment));
  std::vector<std::vector<AnyVal>> results(views_.size());
  for (usize i = 0; i < fragment.sums.size(); ++i) {
    std::vector values{fragment.sums[i]};
    for (usize input = 0; input < given.size(); ++input) {
      input < scales_ ? void(values[0] = scaled(values[0], given[input][i])) : values.push_back(given[input][i]);
    }
    if (function_ != nullptr) values = (*function_)(values);
    for (usize output = 0; output < views_.size(); ++output)
      results[output].push_back(values[output].to(views_[output].dtype()));
  }
  return results;
}

void Output::store(const Fragment& fragment) const {
  const std::vector<std::vector<AnyVal>> results = finish(fragment);
  for (usize output = 0; output < views_.size(); ++output) {
    for_each_inside(fragment, fragment.offsets, [&](usize i) {
      const auto [row, column] = fragment.offsets[i];
      views_[output].store({fragment.batch, fragment.row + row, fragment.column + column}, results[output][i]);
    });
  }
}

}  // namespace ruda::blas
