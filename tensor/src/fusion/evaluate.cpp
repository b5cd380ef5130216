#include "fusion/evaluate.hpp"

#include <algorithm>
#include <cstdlib>

#include <boost/container/small_vector.hpp>
#include <ruda/rublas/matmul.hpp>

#include "fusion/map_plans.hpp"
#include "fusion/rows.hpp"

namespace ruda {
namespace tensors {
namespace {

thread_local std::vector<fusion::Group>* observed = nullptr;

std::atomic<bool>& fuses() {
  const auto is_off = [](const char* setting) { return setting != nullptr && std::string_view(setting) == "0"; };
  static std::atomic<bool> enabled = !is_off(std::getenv("RUDA_FUSION"));
  return enabled;
}

DeviceTensor tensor_at(const Region::Place& place, AxisSet dropped = 0) {
  return (dropped != 0 ? place.layout.collapsed(dropped) : place.layout).on(place.node->buffer, place.node->dtype);
}

std::vector<prim::Input> prim_inputs(const Region& region, const Selection& inputs, AxisSet dropped = 0) {
  std::vector<prim::Input> given;
  given.reserve(inputs.size());
  for (const u8 input : inputs) {
    const Region::Place& place = region.places[input];
    place.number != nullptr ? given.emplace_back(*place.number) : given.emplace_back(tensor_at(place, dropped));
  }
  return given;
}

/// The inputs of a region's outputs, of which the anchor is the first.
Selection inputs_after_anchor(const Region& region) {
  Selection inputs = inputs_of(region.terms, region.outputs);
  const auto anchor =
      std::ranges::find_if(inputs, [&](u8 input) { return region.places[input].node == region.anchor; });
  std::rotate(inputs.begin(), anchor, anchor + 1);
  return inputs;
}

void run_reduce(const ComputeClient& client, const Region& region, const std::vector<DeviceTensor>& outputs) {
  const Work& work = region.anchor->work.value();
  const Selection late = inputs_after_anchor(region);
  const Selection element{region.terms[late[0]].operands[0]};
  const Selection early = inputs_of(region.terms, element);
  prim::Fusion fusion;
  if (early != element) fusion.before = function_of(region.terms, early, element);
  if (region.outputs != late.substr(0, 1)) {
    fusion.after = function_of(region.terms, late, region.outputs);
    fusion.after_inputs = prim_inputs(region, late.substr(1), work.axes);
  }
  std::vector<int> axes;
  for (usize axis = 0; axis < region.anchor->shape.rank(); ++axis) {
    if (has(work.axes, axis)) axes.push_back(static_cast<int>(axis));
  }
  prim::reduce_into(client, {work.reduction, {.dtype = region.anchor->dtype, .correction = work.correction}},
                    prim_inputs(region, early), axes, {outputs.begin(), outputs.end()}, fusion);
}

blas::EpilogueArgument epilogue_argument(const Region::Place& place) {
  if (place.number == nullptr) return tensor_at(place);
  return std::visit([](auto number) { return blas::EpilogueArgument(number); }, real_number(*place.number));
}

void run_matmul(const ComputeClient& client, const Region& region, const std::vector<DeviceTensor>& outputs) {
  const Work& work = region.anchor->work.value();
  blas::Options options;
  if (work.allows_tf32) options.factors = DType::tf32;
  if (region.terms.size() > 1) {
    const Selection inputs = inputs_after_anchor(region);
    std::vector<blas::EpilogueArgument> arguments;
    for (const u8 input : inputs.substr(1)) arguments.push_back(epilogue_argument(region.places[input]));
    options.epilogue = {function_of(region.terms, inputs, region.outputs), std::move(arguments)};
  }
  if (outputs.size() > 1) options.second_output = outputs[1];
  const auto factor = [&](usize i) { return tensor_at({work.sources[i].node.get(), work.sources[i].layout}); };
  blas::matmul_into(client, factor(0), factor(1), outputs[0], options);
}

fusion::Group describe(const Region& region) {
  constexpr std::array reductions{"sum", "product", "mean", "variance", "min", "max", "argmin", "argmax", "any", "all"};
  fusion::Group group{region.kind, {}, 0, region.outputs.size()};
  for (const Term& term : region.terms) {
    if (term.kind == Term::Kind::tensor) ++group.inputs;
    if (term.kind == Term::Kind::formula) group.ops.push_back(term.formula->name);
    if (term.kind == Term::Kind::reduction) group.ops.emplace_back(reductions.at(static_cast<usize>(term.reduction)));
    if (term.kind == Term::Kind::product) group.ops.emplace_back("matmul");
  }
  return group;
}

std::vector<DeviceTensor> output_tensors(const Region& region, std::span<const RawBuffer> buffers) {
  const AxisSet dropped = region.kind == Region::Kind::reduce ? region.anchor->work.value().axes : 0;
  std::vector<DeviceTensor> outputs;
  for (usize i = 0; i < buffers.size(); ++i) {
    const Layout& layout = region.output_layout(region.outputs[i]);
    const DType dtype = region.terms[region.outputs[i]].dtype;
    outputs.push_back((dropped != 0 ? layout.collapsed(dropped) : layout).on(buffers[i], dtype));
  }
  return outputs;
}

void run_map(const ComputeClient& client, const Region& region, std::span<const RawBuffer> buffers, bool are_new) {
  const auto with_operands = [&](const auto& call) {
    const Selection inputs = inputs_of(region.terms, region.outputs);
    const std::vector<DeviceTensor> outputs = output_tensors(region, buffers);
    return call(client, function_of(region.terms, inputs, region.outputs), prim_inputs(region, inputs),
                std::vector<ItemTensor>(outputs.begin(), outputs.end()));
  };
  if (!are_new) return with_operands(prim::map_into);
  run_planned_map(client, region, buffers, [&with_operands] {
    return with_operands([](const auto&... operands) { return prim::detail::PreparedMap(operands...); });
  });
}

void run(const Region& region, const Placed* destination) {
  const ComputeClient& client = submitter(region.places.back().node->client);
  boost::container::small_vector<RawBuffer, 2> held;
  for (const u8 term : region.outputs) {
    const bool is_given = destination != nullptr && held.empty();
    held.push_back(is_given ? destination->node->buffer : allocate_for(*region.places[term].node));
  }
  const std::span buffers(held.data(), held.size());
  switch (region.kind) {
    case Region::Kind::map: run_map(client, region, buffers, destination == nullptr); break;
    case Region::Kind::reduce: run_reduce(client, region, output_tensors(region, buffers)); break;
    case Region::Kind::rows: run_rows(client, region, output_tensors(region, buffers)); break;
    case Region::Kind::matmul: run_matmul(client, region, output_tensors(region, buffers)); break;
  }
  if (observed != nullptr) observed->push_back(describe(region));
  for (const Region::Place& place : region.places) {
    if (place.node != nullptr) place.node->was_fused = true;
  }
  // Storing a node frees those below it, so the root comes last.
  for (usize i = 1; i < buffers.size(); ++i) region.places[region.outputs[i]].node->store(std::move(buffers[i]));
  if (destination == nullptr) region.places.back().node->store(std::move(buffers[0]));
}

void evaluate(Node& node, const Placed* destination) {
  for (;;) {
    const Region region(node, destination);
    if (region.obstacle == nullptr) return run(region, destination);
    evaluate(*region.obstacle, nullptr);
  }
}

/// Marks a node, and all below it that nothing else holds.
void doom(Node& node) {
  node.is_doomed = true;
  for (const Source& source : node.work.value().sources) {
    Node* below = source.node.get();
    if (below == nullptr || !below->is_pending() || below->is_doomed) continue;
    const auto is_doomed = [](const Source& use) { return use.reader->is_doomed; };
    if (below->holders() == below->uses && std::ranges::all_of(below->readers, is_doomed)) doom(*below);
  }
}

}  // namespace

RawBuffer allocate_for(const Node& node) {
  return submitter(node.client).empty_bytes(node.shape.element_count() * size_of(node.dtype)).raw();
}

void evaluate(Node& node) {
  if (node.is_pending()) evaluate(node, nullptr);
}

void evaluate_into(Node& node, const Placed& destination) {
  const Survey counts_uses(node);
  doom(node);
  evaluate_readers(destination.node->buffer);
  evaluate(node, &destination);
}

}  // namespace tensors

bool fusion::is_enabled() { return tensors::fuses(); }

void fusion::set_enabled(bool enabled) { tensors::fuses() = enabled; }

std::string fusion::to_string(const Group& group) {
  constexpr std::array kinds{"map", "reduce", "rows", "matmul"};
  return detail::format("{}({}): {} in, {} out", kinds.at(static_cast<usize>(group.kind)), detail::join(group.ops),
                        group.inputs, group.outputs);
}

std::vector<fusion::Group> fusion::observe(const std::function<void()>& calls) {
  std::vector<Group> groups;
  {
    const tensors::Scoped scope(tensors::observed, &groups);
    calls();
  }
  if (tensors::observed != nullptr) tensors::observed->insert(tensors::observed->end(), groups.begin(), groups.end());
  return groups;
}

}  // namespace ruda
