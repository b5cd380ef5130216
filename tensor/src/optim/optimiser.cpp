#include <ruda/optim/optim.hpp>

#include <ruda/runtime/detail/deferral.hpp>
#include <ruda/tensor/math.hpp>
#include <ruda/tensor/reductions.hpp>

#include "autodiff/step.hpp"
#include "common/argument_list.hpp"
#include "fusion/evaluate.hpp"
#include "ops/types.hpp"
#include "optim/kernels.hpp"

namespace ruda::optim {

using namespace tensors;

namespace {

constexpr std::string_view op = "Optimiser";
constexpr std::array float_types{DType::f16, DType::bf16, DType::f32, DType::f64};

/// Enough groups to keep a GPU's memory busy.
constexpr usize max_square_groups = 1024;

f64 at_least_zero(std::string_view name, f64 value, f64 limit = std::numeric_limits<f64>::infinity()) {
  if (!(value >= 0 && value < limit)) refuse(op, format("{} is {}, but must lie in [0, {})", name, value, limit));
  return value;
}

struct Settings {
  Method method;
  Constants constants;
  f64 initial_moment = 0;
};

Settings settings_of(const Sgd& rule) {
  if (rule.nesterov && (rule.momentum == 0 || rule.dampening != 0))
    refuse(op, format("nesterov needs momentum and no dampening, not {} and {}", rule.momentum, rule.dampening));
  return {{Formula::sgd, rule.momentum != 0, rule.nesterov},
          {at_least_zero("momentum", rule.momentum), at_least_zero("dampening", rule.dampening)}};
}

template <class AnyAdam>
Settings settings_of(const AnyAdam& rule) {
  return {{.formula = Formula::adam, .is_variant = rule.amsgrad, .decouples_decay = std::is_same_v<AnyAdam, AdamW>},
          {at_least_zero("beta1", rule.beta1, 1), at_least_zero("beta2", rule.beta2, 1),
           at_least_zero("epsilon", rule.epsilon)}};
}

Settings settings_of(const RmsProp& rule) {
  return {{Formula::rms_prop, rule.momentum != 0, rule.centered},
          {at_least_zero("momentum", rule.momentum), at_least_zero("alpha", rule.alpha, 1),
           at_least_zero("epsilon", rule.epsilon)}};
}

Settings settings_of(const AdaGrad& rule) {
  return {{Formula::ada_grad},
          {at_least_zero("rate_decay", rule.rate_decay), 0, at_least_zero("epsilon", rule.epsilon)},
          at_least_zero("initial_sum", rule.initial_sum)};
}

/// A parameter, which the kernels see as a vector in the order of its memory.
struct Slot {
  std::string name;
  Tensor parameter;
  std::vector<int> order;
  DeviceTensor elements;
  f64 rate_factor;
  f64 decay;
  u32 first_chunk = 0;

  /// Empty if there is none.
  DeviceTensor gradient() const {
    const Tensor given = parameter.grad();
    if (!given.is_defined()) return elements.slice(0, 0, 0);
    return given.permute(order).contiguous().device_tensor().reshape(elements.shape());
  }

  /// Its part of what a batch keeps, with the parameter's shape.
  Tensor part_of(const Tensor& kept) const {
    std::vector<int> back(order.size());
    for (usize i = 0; i < order.size(); ++i) back[order[i]] = static_cast<int>(i);
    const usize first = first_chunk * chunk_elements;
    const Tensor part = kept.slice(0, first, first + elements.element_count());
    return part.reshape(parameter.detach().permute(order).shape()).permute(back);
  }
};

Slot slot_for(const NamedTensor& named, f64 rate_factor, f64 decay) {
  const auto& [name, parameter] = named;
  if (!parameter.is_defined()) refuse(op, format("the parameter {} is undefined", name));
  const auto refuse_it = [&](std::string_view problem) {
    refuse(op, format("the parameter {}, {}, {}", named.name, describe(named.tensor), problem));
  };
  if (std::ranges::count(float_types, parameter.dtype()) == 0) refuse_it("is not of f16, bf16, f32 or f64");
  if (!parameter.requires_grad()) refuse_it("requires no gradient");
  if (!state_of(parameter).step || !state_of(parameter).step->is_leaf()) refuse_it("has a history, so it is no leaf");
  const Layout& layout = layout_of(parameter);
  if (parameter.element_count() != 0 && !layout.is_dense()) refuse_it("has gaps or reversed axes; clone it first");
  const AxisOrder axes = layout.order();
  const std::vector<int> order(axes.begin(), axes.begin() + parameter.rank());
  const DeviceTensor elements = parameter.device_tensor().permute(order).reshape({parameter.element_count()});
  return {name, parameter, order, elements, rate_factor, decay};
}

void require_distinct(const std::vector<Slot>& slots) {
  std::set<std::string_view> names;
  std::multimap<u64, const Slot*> by_address;
  for (const Slot& slot : slots) {
    require_together(op, slots[0].parameter, slot.parameter);
    if (!names.insert(slot.name).second) refuse(op, format("two parameters are named {}", slot.name));
    if (slot.elements.element_count() != 0) by_address.emplace(slot.elements.address(), &slot);
  }
  const Slot* previous = nullptr;
  for (const auto& [address, slot] : by_address) {
    if (previous != nullptr && library::may_overlap(previous->elements, slot->elements))
      refuse(op, format("the parameters {} and {} share elements", previous->name, slot->name));
    previous = slot;
  }
}

std::vector<Slot> by_type(const std::vector<Slot>& slots) {
  std::vector<Slot> sorted;
  for (const DType dtype : float_types) {
    std::ranges::copy_if(slots, std::back_inserter(sorted),
                         [&](const Slot& slot) { return slot.elements.dtype() == dtype; });
  }
  return sorted;
}

/// The slots of one launch, and their moments and master weights.
struct Batch {
  usize begin = 0;
  usize end = 0;
  usize chunks = 0;
  std::vector<std::pair<std::string, Tensor>> kept{};

  usize square_groups() const { return std::min(chunks, max_square_groups); }
};

}  // namespace

struct Optimiser::State {
  State(const std::vector<Slot>& given, const Settings& chosen, f64 first_rate, Options wanted)
      : client(given[0].parameter.client()), slots(by_type(given)), settings(chosen), options(std::move(wanted)) {
    std::vector<f64> factors;
    std::vector<f64> shrinkage;
    for (usize i = 0; i < slots.size(); ++i) {
      if (i == 0 || i - batches.back().begin == max_slots || slots[i].elements.dtype() != slots[i - 1].elements.dtype())
        batches.push_back({.begin = i});
      Batch& batch = batches.back();
      slots[i].first_chunk = static_cast<u32>(batch.chunks);
      batch.chunks += divide_up(slots[i].elements.element_count(), chunk_elements);
      batch.end = i + 1;
      factors.push_back(slots[i].rate_factor);
      shrinkage.push_back(slots[i].decay);
      settings.method.decays |= slots[i].decay != 0;
    }
    settings.method.clamps = options.max_gradient_value.has_value();
    for (Batch& batch : batches) allocate(batch);
    rate_factors = Tensor::from(client, factors);
    decays = Tensor::from(client, shrinkage);
    everyone = Tensor::ones(client, {slots.size()}, DType::u8).evaluate();
    slot_steps = Tensor::zeros(client, {slots.size()}, DType::i64).evaluate();
    steps = Tensor::zeros(client, {}, DType::i64).evaluate();
    rate = Tensor::full(client, {}, first_rate, DType::f64).evaluate();
    norm = Tensor::zeros(client, {}, DType::f64).evaluate();
  }

  void allocate(Batch& batch) const {
    const DType dtype = slots[batch.begin].elements.dtype();
    const auto keep = [&](const std::string& name, f64 value) {
      batch.kept.emplace_back(name,
                              Tensor::full(client, {batch.chunks * chunk_elements}, value, widened(dtype)).evaluate());
    };
    for (const std::string& name : settings.method.moments()) keep(name, settings.initial_moment);
    if (widened(dtype) == dtype) return;
    keep("master", 0);
    for (usize i = batch.begin; i < batch.end; ++i)
      slots[i].part_of(batch.kept.back().second).copy_from(slots[i].parameter.detach());
  }

  Tensor length_of(const std::vector<DeviceTensor>& gradients) const {
    const ComputeClient& stream = submitter(client);
    usize groups = 0;
    for (const Batch& batch : batches) groups += batch.square_groups();
    const DeviceTensor sums = stream.empty_tensor({groups * chunk_units}, DType::f64);
    usize first = 0;
    for (const Batch& batch : batches) {
      ArgumentList arguments;
      for (usize i = batch.begin; i < batch.end; ++i) arguments.add(gradients[i]);
      const usize last = first + batch.square_groups() * chunk_units;
      library::launch(stream, squares_program(gradients[batch.begin].dtype(), batch.end - batch.begin),
                      {.groups = batch.square_groups(), .units = chunk_units},
                      arguments.add(sums.slice(0, first, last)));
      first = last;
    }
    return sqrt(sum(Tensor(client, sums)));
  }

  DeviceTensor coefficients(const std::vector<DeviceTensor>& gradients, const Tensor& current_rate,
                            const Tensor& scale) const {
    std::vector<u8> flags;
    flags.reserve(slots.size());
    for (usize i = 0; i < slots.size(); ++i) flags.push_back(gradients[i].shape() == slots[i].elements.shape() ? 1 : 0);
    const ComputeClient& stream = submitter(client);
    const bool have_all = std::ranges::find(flags, 0) == flags.end();
    DeviceTensor out = stream.empty_tensor({slots.size() * coefficient_count}, DType::f64);
    ArgumentList arguments;
    arguments.add(have_all ? everyone.device_tensor() : stream.upload(flags, {flags.size()}));
    for (const Tensor& input : {rate_factors, decays, current_rate, scale}) arguments.add(input.device_tensor());
    arguments.add(settings.constants.first, settings.constants.second, slot_steps.device_tensor(), out);
    library::launch(stream, coefficients_program(settings.method), Grid::cover(slots.size()), arguments);
    return out;
  }

  void update(const Batch& batch, const std::vector<DeviceTensor>& gradients, const DeviceTensor& shared) const {
    ArgumentList arguments;
    for (usize i = batch.begin; i < batch.end; ++i) arguments.add(slots[i].elements, gradients[i]);
    for (const auto& [name, kept] : batch.kept) arguments.add(kept.device_tensor());
    arguments.add(shared.slice(0, batch.begin * coefficient_count, batch.end * coefficient_count));
    for (usize i = batch.begin; i < batch.end; ++i) arguments.add(slots[i].first_chunk);
    const auto& [first, second, epsilon] = settings.constants;
    arguments.add(first, second, epsilon, options.max_gradient_value.value_or(0));
    library::launch(submitter(client),
                    update_program(settings.method, gradients[batch.begin].dtype(), batch.end - batch.begin),
                    {.groups = batch.chunks, .units = chunk_units}, arguments);
  }

  ComputeClient client;
  std::vector<Slot> slots;
  Settings settings;
  Options options;
  std::vector<Batch> batches;
  Tensor rate_factors, decays, everyone, slot_steps;  // for each slot
  Tensor steps, rate, norm;
};

Optimiser::Optimiser(const NamedTensors& parameters, const Rule& rule, const Options& options)
    : Optimiser(std::vector{Group{parameters}}, rule, options) {}

Optimiser::Optimiser(const std::vector<Group>& groups, const Rule& rule, const Options& options) {
  const Settings settings = std::visit([](const auto& chosen) { return settings_of(chosen); }, rule);
  const auto [rate, decay] = std::visit([](const auto& of) { return std::pair(of.rate, of.weight_decay); }, rule);
  for (const std::optional<f64>& limit : {options.max_gradient_norm, options.max_gradient_value}) {
    if (limit && !(*limit > 0)) refuse(op, format("gradients cannot be clipped to {}, which is not positive", *limit));
  }
  std::vector<Slot> slots;
  for (const Group& group : groups) {
    for (const NamedTensor& parameter : group.parameters) {
      slots.push_back(slot_for(parameter, at_least_zero("rate_factor", group.rate_factor),
                               at_least_zero("weight_decay", group.weight_decay.value_or(decay))));
    }
  }
  if (slots.empty()) refuse(op, "there are no parameters");
  require_distinct(slots);
  if (detail::capture_of(submitter(slots[0].parameter.client())) != nullptr)
    refuse(op, "each replay would reset its state; construct it before the capture");
  state_ = std::make_unique<State>(slots, settings, at_least_zero("the rate", rate), options);
}

Optimiser::Optimiser(Optimiser&&) noexcept = default;
Optimiser& Optimiser::operator=(Optimiser&&) noexcept = default;
Optimiser::~Optimiser() = default;

void Optimiser::step(f64 gradient_scale) {
  const State& state = *state_;
  const NoGrad no_history;
  if (!std::isfinite(gradient_scale)) refuse(op, format("the gradients cannot be scaled by {}", gradient_scale));
  const Tensor current_rate = rate();
  std::vector<DeviceTensor> gradients;
  gradients.reserve(state.slots.size());
  for (const Slot& slot : state.slots) gradients.push_back(slot.gradient());

  Tensor scale = Tensor::full(state.client, {}, gradient_scale, DType::f64);
  if (const std::optional<f64> limit = state.options.max_gradient_norm) {
    state.norm.copy_from(state.length_of(gradients) * std::abs(gradient_scale));
    if (std::isfinite(*limit)) scale = minimum(*limit / (state.norm + 1e-6), 1) * gradient_scale;
  }
  const DeviceTensor shared = state.coefficients(gradients, current_rate, scale);
  for (const Batch& batch : state.batches) state.update(batch, gradients, shared);
  state.steps += 1;
}

void Optimiser::clear_gradients() {
  for (const Slot& slot : state_->slots) slot.parameter.clear_grad();
}

void Optimiser::set_rate(f64 rate) {
  if (detail::capture_of(submitter(state_->client)) != nullptr)
    refuse(op, "a graph would freeze this rate; call set_rate between replays, or give a schedule");
  state_->rate.fill(at_least_zero("the rate", rate));
}

Tensor Optimiser::rate() const {
  if (!state_->options.schedule) return state_->rate.clone();
  const Tensor factor = state_->options.schedule(state_->steps.to(DType::f64));
  if (factor.element_count() != 1 || is_complex(factor.dtype()))
    refuse(op, format("the schedule gave {}, which is not one real number", describe(factor)));
  return state_->rate * factor.reshape(Shape{});
}

Tensor Optimiser::gradient_norm() const {
  if (!state_->options.max_gradient_norm) refuse(op, "only with a max_gradient_norm does it measure the gradients");
  return state_->norm.clone();
}

NamedTensors Optimiser::state() const {
  NamedTensors all{{"step", state_->steps}, {"rate", state_->rate}};
  for (const Batch& batch : state_->batches) {
    for (usize i = batch.begin; i < batch.end; ++i) {
      const Slot& slot = state_->slots[i];
      all.push_back({slot.name + ".step", state_->slot_steps[i]});
      for (const auto& [name, kept] : batch.kept) all.push_back({slot.name + "." + name, slot.part_of(kept)});
    }
  }
  return all;
}

}  // namespace ruda::optim
