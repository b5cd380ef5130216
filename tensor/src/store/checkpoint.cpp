#include <charconv>

#include <ruda/store/checkpoint.hpp>

#include "store/files.hpp"

namespace ruda::store {
namespace {

using files::in_quotes;
using files::Path;
using files::refuse;

constexpr const char* version_key = "ruda.checkpoint";
constexpr const char* step_key = "ruda.step";
constexpr const char* seed_key = "ruda.generator.seed";
constexpr const char* offset_key = "ruda.generator.offset";
constexpr const char* epoch_key = "ruda.loader.epoch";
constexpr const char* batch_key = "ruda.loader.batch";
constexpr const char* order_key = "ruda.loader.order";
constexpr const char* model_prefix = "model/";
constexpr const char* optimiser_prefix = "optimiser/";

NamedTensors tensors_of(const Training& training) {
  NamedTensors all;
  for (const auto& [name, tensor] : training.model) all.push_back({model_prefix + name, tensor});
  for (const auto& [name, tensor] : training.optimiser) all.push_back({optimiser_prefix + name, tensor});
  return all;
}

/// All that gives a position its meaning. Ranks share it, and so does another number of ranks with the same whole
/// batch.
std::string order_of(const dataset::Loader& loader) {
  const dataset::LoaderOptions& options = loader.options();
  return detail::format(
      "{} samples in {} batches of {}, {}", loader.dataset().size(), loader.batches_per_epoch(),
      options.batch_size * options.ranks,
      options.shuffle_seed ? detail::format("shuffled by seed {}", *options.shuffle_seed) : "in order");
}

}  // namespace

void save_checkpoint(const Path& file, const Training& training, u64 step, const Metadata& metadata) {
  for (const auto& [key, value] : metadata) {
    if (key.starts_with("ruda."))
      detail::fail<ArgumentError>("save_checkpoint: the key {} is reserved", in_quotes(key));
  }
  Metadata all = metadata;
  all[version_key] = std::to_string(checkpoint_version);
  all[step_key] = std::to_string(step);
  if (training.generator != nullptr) {
    const Generator::State state = training.generator->state();
    all[seed_key] = std::to_string(state.seed);
    all[offset_key] = std::to_string(state.offset);
  }
  if (training.loader != nullptr) {
    all[epoch_key] = std::to_string(training.loader->position().epoch);
    all[batch_key] = std::to_string(training.loader->position().batch);
    all[order_key] = order_of(*training.loader);
  }
  save(file, tensors_of(training), all);
}

u64 load_checkpoint(const Path& file, const Training& training) {
  const Archive archive(file);
  const auto text = [&](const char* key, const char* cause) {
    const auto found = archive.metadata().find(key);
    if (found == archive.metadata().end()) refuse(file, "{}: its metadata has no {}", cause, key);
    return found->second;
  };
  const auto number = [&](const char* key, const char* cause = "it is damaged") {
    const std::string digits = text(key, cause);
    u64 value = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
    if (error != std::errc() || *end != '\0') refuse(file, "its {} is {}, not a number", key, in_quotes(digits));
    return value;
  };

  const u64 version = number(version_key, "it is not a checkpoint");
  if (version != checkpoint_version)
    refuse(file, "it is a checkpoint of version {}, but this ruda reads version {}", version, checkpoint_version);
  const u64 step = number(step_key);
  Generator::State random;
  if (training.generator != nullptr) random = {number(seed_key, "it was saved with no generator"), number(offset_key)};
  dataset::Loader::Position position;
  if (training.loader != nullptr) {
    const std::string order = text(order_key, "it was saved with no loader");
    if (order != order_of(*training.loader))
      refuse(file, "its loader had {}, but this one has {}", in_quotes(order), in_quotes(order_of(*training.loader)));
    position = {number(epoch_key), number(batch_key)};
    if (position.batch > training.loader->batches_per_epoch())
      refuse(file, "its loader is at batch {}, past the end of an epoch", position.batch);
  }

  const auto is_wanted = [&](const std::string& name) {
    return !(name.starts_with(model_prefix) ? training.model : training.optimiser).empty();
  };
  archive.load(tensors_of(training), {.rename = [&](const std::string& name) { return is_wanted(name) ? name : ""; }});
  if (training.generator != nullptr) training.generator->set_state(random);
  if (training.loader != nullptr) training.loader->seek(position);
  return step;
}

}  // namespace ruda::store
