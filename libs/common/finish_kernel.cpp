#include <algorithm>

#include <ruda/dsl/dsl.hpp>

#include "common/finish.hpp"
#include "common/launch_order.hpp"

namespace ruda::common {
namespace {

AnyVal scaled(const AnyVal& sum, const AnyVal& scale) {
  return sum.dtype() == DType::f64 ? AnyVal(sum.to<f64>() * scale.to<f64>()) : AnyVal(sum.to<f32>() * scale.to<f32>());
}

AnyVal added(const AnyVal& sum, const AnyVal& addend) {
  return sum.dtype() == DType::f64 ? AnyVal(sum.to<f64>() + addend.to<f64>())
                                   : AnyVal(sum.to<f32>() + addend.to<f32>());
}

}  // namespace

Finisher::Finisher(Parameters& parameters, const Finish& finish)
    : scales_(finish.scales), addends_(finish.addends), function_(finish.function) {
  for (const DeviceTensor& output : finish.outputs) {
    views_.push_back(parameters.output(output.dtype(), views_.empty() ? "out" : "second_output"));
  }
  for (const Finish::Value& argument : finish.arguments) {
    const std::string name = format("argument{}", inputs_.size());
    if (const auto* tensor = std::get_if<DeviceTensor>(&argument)) {
      inputs_.push_back(
          {{}, parameters.input(tensor->dtype(), name), {tensor->strides()[1] != 0, tensor->strides()[2] != 0}});
    } else {
      inputs_.push_back({parameters.value(std::holds_alternative<i64>(argument) ? DType::i64 : DType::f64, name), {}});
    }
  }
}

void Finisher::for_each_inside(const Fragment& fragment, const std::vector<std::array<u32, 2>>& offsets,
                               const std::function<void(usize)>& use) const {
  const Val<usize> column_end = fragment.column_end.value_or(views_[0].shape(2));
  const auto is_inside = [&](std::array<u32, 2> offset) {
    return (fragment.row + offset[0] < fragment.row_end) & (fragment.column + offset[1] < column_end);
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

void Finisher::prefetch(const Fragment& corner, u32 rows, u32 columns) const {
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
std::vector<AnyVal> Finisher::read(const Input& input, const Fragment& fragment) const {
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

std::vector<std::vector<AnyVal>> Finisher::finish(const Fragment& fragment) const {
  std::vector<std::vector<AnyVal>> given;
  given.reserve(inputs_.size());
  for (const Input& input : inputs_) given.push_back(read(input, fragment));
  std::vector<std::vector<AnyVal>> results(views_.size());
  for (usize i = 0; i < fragment.sums.size(); ++i) {
    std::vector values{fragment.sums[i]};
    for (usize input = 0; input < given.size(); ++input) {
      if (input >= scales_ + addends_) {
        values.push_back(given[input][i]);
      } else {
        values[0] = (input < scales_ ? scaled : added)(values[0], given[input][i]);
      }
    }
    if (function_ != nullptr) values = (*function_)(values);
    for (usize output = 0; output < views_.size(); ++output)
      results[output].push_back(values[output].to(views_[output].dtype()));
  }
  return results;
}

void Finisher::store(const Fragment& fragment) const {
  const std::vector<std::vector<AnyVal>> results = finish(fragment);
  for (usize output = 0; output < views_.size(); ++output) {
    for_each_inside(fragment, fragment.offsets, [&](usize i) {
      const auto [row, column] = fragment.offsets[i];
      views_[output].store({fragment.batch, fragment.row + row, fragment.column + column}, results[output][i]);
    });
  }
}

void finish_parts(const ComputeClient& client, const DeviceTensor& parts, const Finish& finish) {
  constexpr u32 run = 4;
  static library::Kernels<std::string> kernels;
  std::vector<Argument> arguments{parts};
  std::string key(1, static_cast<char>(parts.dtype()));
  describe(finish, arguments, key);
  const Program& program = kernels.get(key, [&] {
    return trace_program("blas.finish_parts", {}, [&](Parameters& parameters) {
      const AnyView from = parameters.input(parts.dtype(), "parts");
      const Finisher output(parameters, finish);
      const AnyView& out = output.views()[0];
      follow_previous_launch();
      const Val<usize> runs = (out.shape(2) + (run - 1)) / run;
      const Val<usize> line = ABSOLUTE_POS / runs;
      Fragment fragment{line / out.shape(1), line % out.shape(1), ABSOLUTE_POS % runs * run, out.shape(1)};
      if_(fragment.batch >= out.shape(0), [] { return_(); });
      const auto add_up = [&]<class T>(T) {
        std::vector<Var<T>> sums(run);
        for_(fragment.batch, from.shape(0), out.shape(0), [&](const Val<usize>& part) {
          for (u32 i = 0; i < run; ++i) sums[i] += from.load({part, fragment.row, fragment.column + i}).to<T>();
        });
        for (u32 i = 0; i < run; ++i) fragment.offsets.push_back({0, i});
        fragment.sums.assign(sums.begin(), sums.end());
      };
      parts.dtype() == DType::f32 ? add_up(f32{}) : (parts.dtype() == DType::f64 ? add_up(f64{}) : add_up(i32{}));
      output.store(fragment);
    });
  });
  const Shape& shape = finish.outputs[0].shape();
  library::launch(client, program, Grid::cover(shape[0] * shape[1] * divide_up(shape[2], run)), arguments);
}

}  // namespace ruda::common
