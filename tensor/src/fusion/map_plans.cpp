#include "fusion/map_plans.hpp"

#include <unordered_map>

#include <boost/container/small_vector.hpp>

namespace ruda::tensors {
namespace {

constexpr usize max_plans = 4096;

template <class T>
void append(std::string& key, const T* first, usize count) {
  key.append(reinterpret_cast<const char*>(first), count * sizeof(T));
}

}  // namespace

void run_planned_map(const ComputeClient& client, const Region& region, std::span<const RawBuffer> outputs,
                     const std::function<prim::detail::PreparedMap()>& prepare) {
  static auto& plans = *new std::unordered_map<std::string, prim::detail::PreparedMap>;
  static auto& key = *new std::string;
  const Layout& domain = region.output_layout(region.root_term());
  key.assign({static_cast<char>(region.terms.size()), static_cast<char>(region.outputs.size()),
              static_cast<char>(domain.rank())});
  key.append(bytes_of(region.terms));
  append(key, region.outputs.data(), region.outputs.size());
  append(key, domain.shape.begin(), domain.rank());

  boost::container::small_vector<const RawBuffer*, 8> storages;
  boost::container::small_vector<const prim::Value*, 8> values;
  const auto add = [&](const RawBuffer& storage, const Layout& layout) {
    storages.push_back(&storage);
    key.push_back(static_cast<char>(storage.address() % codegen::vector_alignment));
    append(key, layout.strides.data(), layout.rank());
    append(key, &layout.offset, 1);
  };
  for (usize i = 0; i < region.terms.size(); ++i) {
    const Region::Place& place = region.places[i];
    if (region.terms[i].kind == Term::Kind::tensor) add(place.node->buffer, place.layout);
    if (region.terms[i].kind == Term::Kind::number) values.push_back(place.number);
  }
  for (usize i = 0; i < outputs.size(); ++i) add(outputs[i], region.output_layout(region.outputs[i]));

  auto plan = plans.find(key);
  if (plan == plans.end()) {
    if (plans.size() == max_plans) plans.clear();
    plan = plans.emplace(key, prepare()).first;
  }
  plan->second.launch(client, {storages.data(), storages.size()}, {values.data(), values.size()});
}

}  // namespace ruda::tensors
