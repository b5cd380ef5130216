// Opening files of tensors, and loading from them.
#include <algorithm>
#include <set>

#include <ruda/tensor/autodiff.hpp>

#include "ops/types.hpp"
#include "store/formats.hpp"

namespace ruda::store {
namespace {

using files::in_quotes;
using files::list_of;
using files::MappedFile;
using files::Path;
using files::refuse;
using formats::Stored;

/// The file in `folder` that stands for its weights.
Path weights_in(const Path& folder) {
  const std::vector<Path> paths = files::list_folder(folder);
  using Test = bool (*)(const std::string&);
  for (const Test suits : std::initializer_list<Test>{[](const std::string& name) {
    return name == "model.safetensors" || name == "model.safetensors.index.json";
  }, [](const std::string& name) { return name.ends_with(".safetensors.index.json"); }, [](const std::string& name) {
    return name.ends_with(".safetensors");
  }}) {
    std::vector<std::string> names;
    for (const Path& path : paths) {
      if (suits(path.filename())) names.push_back(path.filename());
    }
    if (names.size() == 1) return folder / names[0];
    if (names.size() > 1) refuse(folder, "it has {}; name one of them", list_of(names));
  }
  refuse(folder, "it has no safetensors file");
}

formats::Listing list(const Path& path) {
  const auto file = std::make_shared<const MappedFile>(path);
  if (file->text().starts_with(formats::npy_magic)) return {{formats::list_npy(file)}, {}};
  return path.extension() == ".json" ? formats::list_shards(*file) : formats::list_safetensors(file);
}

/// Copies in pieces, and lets go of each before the next, so that little memory is needed on the way.
void upload(const HostArray& source, const MappedFile& file, const Tensor& target) {
  constexpr usize piece_bytes = usize{4} << 20;
  const usize size = source.bytes().size();
  if (size <= piece_bytes) {
    const ComputeClient& client = target.client();
    const Event piece_before = client.record();
    target.copy_from(source.to(client));
    file.release(source.bytes());
    piece_before.wait();
    return;
  }
  const usize rows = source.shape()[0];
  const usize step = std::max<usize>(piece_bytes / (size / rows), 1);
  for (usize row = 0; row < rows; row += step) {
    const usize end = std::min(row + step, rows);
    if (step == 1) {
      upload(source[row], file, target[row]);
    } else {
      upload(source.slice(row, end), file, target.slice(0, row, end));
    }
  }
}

void upload(const Stored& stored, const Tensor& target) {
  const NoGrad no_history;
  upload(formats::elements_of(stored), *stored.file, target);
}

Tensor read_stored(const ComputeClient& client, const Stored& stored) {
  Tensor tensor = Tensor::empty(client, stored.entry.shape, stored.entry.dtype);
  upload(stored, tensor);
  return tensor;
}

/// Integers and 8-bit floats in a file are often codes, which mean nothing as floats without their scales.
bool converts(DType from, DType to) {
  if (from == to || (is_float(from) && is_float(to)) || (is_complex(from) && is_complex(to))) return true;
  return is_integer(from) && is_integer(to) && size_of(from) < size_of(to) &&
         (is_unsigned_integer(from) || is_signed_integer(to));
}

void require_fits(const Entry& entry, const NamedTensor& target) {
  const bool has_shape = entry.shape == target.tensor.shape();
  if (has_shape && converts(entry.dtype, target.tensor.dtype())) return;
  refuse(entry.file, "tensor {} is {}, but {} is {}: {}", in_quotes(entry.name),
         files::describe(entry.dtype, entry.shape),
         target.name == entry.name ? "its destination" : in_quotes(target.name), tensors::describe(target.tensor),
         has_shape ? "a load does not convert between these types" : "the shapes differ");
}

void require_loadable(const NamedTensors& targets) {
  std::set<std::string_view> names;
  for (const auto& [name, tensor] : targets) {
    const auto fail = [&, &name = name](std::string_view cause) {
      detail::fail<ArgumentError>("load: tensor {} {}", in_quotes(name), cause);
    };
    if (!names.insert(name).second) fail("is there twice");
    if (!tensor.is_defined()) fail("is undefined");
    if (tensors::layout_of(tensor).repeated_axes() != 0) fail("is expanded, so several of its elements are one");
  }
}

bool is_same(const Tensor& a, const Tensor& b) {
  return tensors::placed_of(a).node == tensors::placed_of(b).node && tensors::layout_of(a) == tensors::layout_of(b);
}

}  // namespace

struct Archive::Contents {
  explicit Contents(Path file) : path(std::move(file)), listing(list(path)) {
    for (const Stored& stored : listing.tensors) {
      entries.push_back(stored.entry);
      by_name[stored.entry.name] = &stored;
    }
  }

  const Stored& at(const std::string& name) const {
    const auto found = by_name.find(name);
    if (found == by_name.end()) refuse(path, "it has no tensor {}", in_quotes(name));
    return *found->second;
  }

  std::map<std::string, const Stored*> renamed(const LoadOptions& options) const {
    if (!options.rename) return by_name;
    std::map<std::string, const Stored*> sources;
    for (const Stored& stored : listing.tensors) {
      const std::string name = options.rename(stored.entry.name);
      if (name.empty() || sources.emplace(name, &stored).second) continue;
      refuse(path, "tensors {} and {} are both renamed to {}", in_quotes(sources[name]->entry.name),
             in_quotes(stored.entry.name), in_quotes(name));
    }
    return sources;
  }

  Path path;
  formats::Listing listing;
  std::vector<Entry> entries;
  std::map<std::string, const Stored*> by_name;
};

Archive::Archive(const Path& path) {
  std::error_code reported_on_opening;
  contents_ = std::make_shared<const Contents>(is_directory(path, reported_on_opening) ? weights_in(path) : path);
}

const std::vector<Entry>& Archive::entries() const { return contents_->entries; }
const Metadata& Archive::metadata() const { return contents_->listing.metadata; }
bool Archive::contains(const std::string& name) const { return contents_->by_name.contains(name); }
HostArray Archive::array(const std::string& name) const { return formats::elements_of(contents_->at(name)); }

Tensor Archive::read(const ComputeClient& client, const std::string& name) const {
  return read_stored(client, contents_->at(name));
}

NamedTensors Archive::read_all(const ComputeClient& client) const {
  NamedTensors all;
  for (const Stored& stored : contents_->listing.tensors)
    all.push_back({stored.entry.name, read_stored(client, stored)});
  return all;
}

LoadReport Archive::load(const NamedTensors& tensors, const LoadOptions& options) const {
  require_loadable(tensors);
  std::map<std::string, const Stored*> sources = contents_->renamed(options);
  std::vector<std::pair<const Stored*, Tensor>> copies;
  for (const NamedTensor& target : tensors) {
    const auto source = sources.find(target.name);
    if (source == sources.end()) continue;
    require_fits(source->second->entry, target);
    source->second->file->require_whole();
    copies.emplace_back(source->second, target.tensor);
  }

  LoadReport report;
  for (const NamedTensor& target : tensors) {
    const auto is_tied = [&](const auto& copy) { return is_same(copy.second, target.tensor); };
    const bool is_loaded = sources.erase(target.name) != 0 || std::ranges::any_of(copies, is_tied);
    (is_loaded ? report.loaded : report.missing).push_back(target.name);
  }
  for (const auto& source : sources) report.unused.push_back(source.second->entry.name);
  const std::string unused = "no tensor takes its " + list_of(report.unused);
  if (!report.missing.empty() && !options.allows_missing)
    refuse(contents_->path, "it lacks {}{}", list_of(report.missing), report.unused.empty() ? "" : ", and " + unused);
  if (!report.unused.empty() && !options.allows_unused) refuse(contents_->path, "{}", unused);

  for (const auto& [stored, target] : copies) upload(*stored, target);
  return report;
}

std::string to_string(const LoadReport& report) {
  std::string text = detail::format("loaded {} tensor{}", report.loaded.size(), report.loaded.size() == 1 ? "" : "s");
  if (!report.missing.empty()) text += "; missing: " + list_of(report.missing);
  if (!report.unused.empty()) text += "; unused: " + list_of(report.unused);
  return text;
}

Tensor read_npy(const ComputeClient& client, const Path& file) {
  return read_stored(client, formats::list_npy(std::make_shared<const MappedFile>(file)));
}

}  // namespace ruda::store
