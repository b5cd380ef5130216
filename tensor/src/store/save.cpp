#include <algorithm>
#include <set>

#include <ruda/tensor/autodiff.hpp>

#include "store/formats.hpp"

namespace ruda::store {
namespace {

using files::Path;
using files::Replacement;

usize size_bytes(const Tensor& tensor) { return tensor.element_count() * size_of(tensor.dtype()); }

void write_elements(Replacement& file, const Tensor& tensor) {
  constexpr usize piece_bytes = usize{16} << 20;
  const NoGrad no_history;
  const DeviceTensor plain = tensor.contiguous().device_tensor();
  const RawBuffer elements = plain.storage().slice(plain.reach().begin, plain.reach().end, size_of(plain.dtype()));
  std::vector<std::byte> piece;
  for (usize at = 0; at < elements.size_bytes(); at += piece.size()) {
    piece.resize(std::min(piece_bytes, elements.size_bytes() - at));
    tensor.client().read_bytes(elements.slice(at, at + piece.size()), piece);
    file.write(files::text_of(piece));
  }
}

void require_savable(const NamedTensors& tensors) {
  std::set<std::string_view> names;
  for (const auto& [name, tensor] : tensors) {
    if (!tensor.is_defined()) detail::fail<ArgumentError>("save: tensor {} is undefined", files::in_quotes(name));
    if (!names.insert(name).second)
      detail::fail<ArgumentError>("save: tensor {} is there twice", files::in_quotes(name));
  }
}

std::vector<NamedTensors> cut_into_shards(const NamedTensors& tensors, usize shard_bytes) {
  std::vector<NamedTensors> shards;
  usize filled = 0;
  for (const NamedTensor& named : tensors) {
    filled += size_bytes(named.tensor);
    if (shards.empty() || filled > shard_bytes) {
      shards.emplace_back();
      filled = size_bytes(named.tensor);
    }
    shards.back().push_back(named);
  }
  return shards;
}

/// The shards of the index that is about to be replaced. One that is missing or damaged has none.
std::vector<std::string> shards_in_use(const Path& index) {
  try {
    return formats::shards_of(files::MappedFile(index));
  } catch (const FileError&) {
    return {};
  }
}

/// The usual names, or others if the old index needs those until the new one is there.
std::vector<std::string> shard_names(usize count, const std::vector<std::string>& in_use) {
  for (std::string stem = "model";; stem += "-b") {
    std::vector<std::string> names;
    for (usize i = 1; i <= count; ++i) names.push_back(detail::format("{}-{:05}-of-{:05}.safetensors", stem, i, count));
    if (std::ranges::find_first_of(names, in_use) == names.end()) return names;
  }
}

void remove_shards(const Path& folder, std::span<const std::string> names) {
  std::error_code only_costs_space;
  for (const std::string& name : names) {
    if (name.ends_with(".safetensors")) std::filesystem::remove(folder / name, only_costs_space);
  }
}

}  // namespace

void save(const Path& file, const NamedTensors& tensors, const Metadata& metadata) {
  require_savable(tensors);
  // With the widest types first, all elements are aligned.
  NamedTensors ordered = tensors;
  std::ranges::sort(ordered, {}, [](const NamedTensor& one) {
    return std::pair(-static_cast<i64>(size_of(one.tensor.dtype())), std::string_view(one.name));
  });
  const std::string header = formats::safetensors_header(ordered, metadata);
  Replacement replacement(file);
  replacement.write(header);
  for (const NamedTensor& named : ordered) write_elements(replacement, named.tensor);
  replacement.commit();
}

void save_sharded(const Path& folder, const NamedTensors& tensors, usize shard_bytes, const Metadata& metadata) {
  require_savable(tensors);
  const Path index = folder / "model.safetensors.index.json";
  const std::vector<NamedTensors> shards = cut_into_shards(tensors, shard_bytes);
  const std::vector<std::string> old_names = shards_in_use(index);
  const std::vector<std::string> names = shard_names(shards.size(), old_names);
  usize written = 0;
  try {
    std::map<std::string, std::string> places;
    usize total_bytes = 0;
    for (; written < shards.size(); ++written) {
      save(folder / names[written], shards[written], metadata);
      for (const auto& [name, tensor] : shards[written]) {
        places[name] = names[written];
        total_bytes += size_bytes(tensor);
      }
    }
    Replacement replacement(index);
    replacement.write(formats::index_text(places, total_bytes));
    replacement.commit();
  } catch (...) {
    remove_shards(folder, std::span(names).first(written));
    throw;
  }
  remove_shards(folder, old_names);
}

void save_npy(const Path& file, const Tensor& tensor) {
  const std::string header = formats::npy_header(tensor.dtype(), tensor.shape());
  Replacement replacement(file);
  replacement.write(header);
  write_elements(replacement, tensor);
  replacement.commit();
}

}  // namespace ruda::store
