#include <algorithm>
#include <cmath>

#include "product/batches.hpp"
#include "product/scaling.hpp"

namespace ruda::blas {
namespace {

bool is_byte(DType dtype) { return dtype == DType::i8 || dtype == DType::u8; }
bool is_byte_float(DType dtype) { return dtype == DType::e4m3 || dtype == DType::e5m2; }

/// A user's call, checked.
class Call {
 public:
  Call(const ComputeClient& client, std::string_view op, const DeviceTensor& a, const DeviceTensor& b,
       const Options& options, const DeviceTensor* counts = nullptr)
      : client_(client),
        op_(op),
        a_(a),
        b_(b),
        options_(options),
        counts_(counts),
        factors_{options.factors.value_or(a.dtype()), options.factors.value_or(b.dtype())} {
    require_on(client, op, "a", a);
    require_on(client, op, "b", b);
    check_types();
    counts != nullptr ? check_groups() : check_shapes();
  }

  DType sum() const {
    return options_.sum.value_or(is_integer(factors_[0]) ? DType::i32
                                                         : (factors_[0] == DType::f64 ? DType::f64 : DType::f32));
  }

  DeviceTensor run_into_new() const {
    DeviceTensor out = client_.empty_tensor(shape_, options_.output.value_or(usual_output()));
    run(out, options_.epilogue);
    return out;
  }

  /// With `skips_factors`, the sums are zero whatever the factors hold.
  void run(const DeviceTensor& out, const std::optional<EpilogueCall>& epilogue, bool skips_factors = false) const {
    if (options_.output.value_or(out.dtype()) != out.dtype()) {
      refuse(op_, format("the output is {}, but the options ask for {}", to_string(out), name_of(*options_.output)));
    }
    Finish finish;
    add_output(finish, "the output", out);
    if (options_.second_output) add_output(finish, "the second output", *options_.second_output);
    if (options_.a_scale) add_tensor(client_, op_, finish, "a_scale", *options_.a_scale);
    if (options_.b_scale) add_tensor(client_, op_, finish, "b_scale", *options_.b_scale);
    finish.scales = finish.arguments.size();
    add_epilogue(client_, op_, finish, epilogue);
    finish.for_each_tensor([&](DeviceTensor& tensor) { tensor = as_matrices(tensor); });

    const auto spread = [&](const DeviceTensor& factor) {
      const DeviceTensor kept = skips_factors ? factor.slice(-1, 0, 0) : factor;
      if (batch_.empty()) return kept;
      Shape shape = batch_;
      shape.push_back(kept.shape()[-2]);
      shape.push_back(kept.shape()[-1]);
      return kept.expand(shape);
    };
    multiply_batches(client_,
                     {op_, spread(a_.rank() == 1 ? with_axis(a_, 0) : a_),
                      spread(b_.rank() == 1 ? with_axis(b_, 0) : b_.transpose()), factors_, sum(), std::move(finish),
                      counts_ != nullptr ? std::optional(*counts_) : std::nullopt, options_.tiling},
                     options_.path);
  }

 private:
  [[noreturn]] void refuse_factors(const std::string& why) const {
    refuse(op_, format("cannot multiply {} by {}: {}", to_string(a_), to_string(b_), why));
  }

  void check_types() const {
    const auto [first, second] = factors_;
    constexpr std::array known{DType::f16,  DType::bf16, DType::tf32, DType::f32, DType::f64,
                               DType::e4m3, DType::e5m2, DType::i8,   DType::u8,  DType::i32};
    if (std::ranges::count(known, first) == 0 || is_complex(a_.dtype()) || is_complex(b_.dtype())) {
      refuse_factors("factors are f16, bf16, tf32, f32, f64, e4m3, e5m2, i8, u8 or i32");
    }
    if (first != second && !(is_byte(first) && is_byte(second)) && !(is_byte_float(first) && is_byte_float(second))) {
      refuse_factors("their types differ; name one for both in Options::factors");
    }
    if (is_integer(first) ? sum() != DType::i32 : sum() != DType::f64 && (sum() != DType::f32 || first == DType::f64)) {
      refuse_factors(format("their products are not summed in {}", name_of(sum())));
    }
  }

  void check_shapes() {
    if (a_.rank() == 0 || b_.rank() == 0) refuse_factors("a factor has at least one axis");
    const usize inner = b_.shape()[b_.rank() == 1 ? -1 : -2];
    if (a_.shape()[-1] != inner) refuse_factors(format("the inner sizes {} and {} differ", a_.shape()[-1], inner));
    for (usize from_end = std::max(a_.rank(), b_.rank()); from_end > 2; --from_end) {
      const auto extent = [&](const DeviceTensor& factor) {
        return factor.rank() < from_end ? 1 : factor.shape()[factor.rank() - from_end];
      };
      if (extent(a_) != extent(b_) && extent(a_) != 1 && extent(b_) != 1) {
        refuse_factors(format("the batch sizes {} and {} differ", extent(a_), extent(b_)));
      }
      batch_.push_back(extent(a_) == 1 ? extent(b_) : extent(a_));
    }
    shape_ = batch_;
    if (a_.rank() > 1) shape_.push_back(a_.shape()[-2]);
    if (b_.rank() > 1) shape_.push_back(b_.shape()[-1]);
  }

  void check_groups() {
    require_on(client_, op_, "counts", *counts_);
    if (a_.rank() != 2 || b_.rank() != 3) refuse_factors("a has two axes, and b three");
    if (a_.shape()[1] != b_.shape()[1])
      refuse_factors(format("the inner sizes {} and {} differ", a_.shape()[1], b_.shape()[1]));
    if (counts_->dtype() != DType::i32 || counts_->shape() != Shape{b_.shape()[0]}) {
      refuse_factors(format("counts is {}, not i32[{}]", to_string(*counts_), b_.shape()[0]));
    }
    if (b_.shape()[0] == 0 && a_.shape()[0] != 0) refuse_factors("there are rows but no groups");
    shape_ = {a_.shape()[0], b_.shape()[2]};
  }

  DType usual_output() const {
    if (!is_integer(factors_[0]))
      return factors_[0] == DType::tf32 ? DType::f32 : (is_byte_float(factors_[0]) ? DType::bf16 : factors_[0]);
    if (options_.epilogue) return options_.epilogue->function.results()[0];
    return options_.a_scale || options_.b_scale ? DType::f32 : DType::i32;
  }

  /// With one more axis, of one element.
  static DeviceTensor with_axis(const DeviceTensor& tensor, usize axis) {
    Shape shape;
    for (usize i = 0; i <= tensor.rank(); ++i) shape.push_back(i == axis ? 1 : tensor.shape()[i < axis ? i : i - 1]);
    return tensor.reshape(shape);
  }

  /// From the result's shape to its matrices, which differ where a factor has one axis.
  DeviceTensor as_matrices(DeviceTensor tensor) const {
    if (b_.rank() == 1) tensor = with_axis(tensor, tensor.rank());
    return a_.rank() == 1 ? with_axis(tensor, tensor.rank() - 1) : tensor;
  }

  void add_output(Finish& finish, std::string_view name, const DeviceTensor& out) const {
    if (out.shape() != shape_ || is_complex(out.dtype())) {
      refuse_factors(format("{} is {}, but the result is real and {}", name, to_string(out), to_string(shape_)));
    }
    require_output(client_, op_, name, out);
    require_apart(op_, name, out, "a", a_);
    require_apart(op_, name, out, "b", b_);
    if (counts_ != nullptr) require_apart(op_, name, out, "counts", *counts_);
    if (!finish.outputs.empty()) require_apart(op_, name, out, "the output", finish.outputs[0]);
    finish.outputs.push_back(out);
  }

  const ComputeClient& client_;
  std::string_view op_;
  const DeviceTensor& a_;
  const DeviceTensor& b_;
  const Options& options_;
  const DeviceTensor* counts_;
  std::array<DType, 2> factors_;
  Shape batch_;
  Shape shape_;
};

}  // namespace

DeviceTensor matmul(const ComputeClient& client, const DeviceTensor& a, const DeviceTensor& b, const Options& options) {
  return Call(client, "matmul", a, b, options).run_into_new();
}

void matmul_into(const ComputeClient& client, const DeviceTensor& a, const DeviceTensor& b, const DeviceTensor& out,
                 const Options& options) {
  Call(client, "matmul", a, b, options).run(out, options.epilogue);
}

DeviceTensor grouped_matmul(const ComputeClient& client, const DeviceTensor& a, const DeviceTensor& b,
                            const DeviceTensor& counts, const Options& options) {
  return Call(client, "grouped_matmul", a, b, options, &counts).run_into_new();
}

void gemm(const ComputeClient& client, f64 alpha, const DeviceTensor& a, const DeviceTensor& b, f64 beta,
          const DeviceTensor& c, const Options& options) {
  const Call call(client, "gemm", a, b, options);
  if (options.epilogue) refuse("gemm", "alpha and beta are its epilogue; for another, call matmul_into");
  if (alpha == 1 && beta == 0) return call.run(c, std::nullopt);

  const bool is_whole = call.sum() == DType::i32 && is_integer(c.dtype()) && !options.a_scale && !options.b_scale;
  const auto number = [&](f64 value) -> EpilogueArgument {
    if (!is_whole) return value;
    if (value == std::trunc(value) && std::abs(value) < 0x1p31) return static_cast<i64>(value);
    refuse("gemm", format("with integers throughout, alpha and beta are integers too, not {} and {}", alpha, beta));
  };
  const DType dtype =
      is_whole ? DType::i32 : (call.sum() == DType::f64 || c.dtype() == DType::f64 ? DType::f64 : DType::f32);
  const Epilogue& epilogue = scaling(dtype, beta != 0);
  call.run(c, beta != 0 ? epilogue(number(alpha), number(beta), c) : epilogue(number(alpha)), alpha == 0);
}

}  // namespace ruda::blas
