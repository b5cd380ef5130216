// A safetensors file is the length of a JSON header in 8 bytes, the header, and then the elements with no gaps.
#include <algorithm>
#include <set>

#include <nlohmann/json.hpp>

#include "store/formats.hpp"

namespace ruda::store::formats {
namespace {

using files::in_quotes;
using files::MappedFile;
using files::Path;
using files::refuse;
using Json = nlohmann::json;

constexpr usize max_header_bytes = 100'000'000;  // the format's own limit
constexpr const char* metadata_key = "__metadata__";

using NamedType = std::pair<std::string_view, DType>;

constexpr auto types = std::to_array<NamedType>({
    {"BOOL", DType::boolean},
    {"I8", DType::i8},
    {"I16", DType::i16},
    {"I32", DType::i32},
    {"I64", DType::i64},
    {"U8", DType::u8},
    {"U16", DType::u16},
    {"U32", DType::u32},
    {"U64", DType::u64},
    {"F16", DType::f16},
    {"BF16", DType::bf16},
    {"F32", DType::f32},
    {"F64", DType::f64},
    {"F8_E4M3", DType::e4m3},
    {"F8_E5M2", DType::e5m2},
    {"F8_E8M0", DType::ue8m0},
    {"C64", DType::complex64},
});

/// The parser alone would keep the last of two equal keys, so a first pass, which keeps nothing, looks for them.
Json parse_object(const Path& file, std::string_view what, std::string_view text) {
  using Event = Json::parse_event_t;
  std::vector<std::set<std::string>> keys;
  const Json::parser_callback_t check = [&](int depth, Event event, const Json& value) {
    if (depth > 32) refuse(file, "{} is nested too deeply", what);
    if (event == Event::object_start) keys.emplace_back();
    if (event == Event::object_end) keys.pop_back();
    if (event == Event::key && !keys.back().insert(value.get<std::string>()).second)
      refuse(file, "{} has {} twice", what, in_quotes(value.get<std::string>()));
    return event != Event::object_end;
  };
  try {
    std::ignore = Json::parse(text, check);
    Json object = Json::parse(text);
    if (!object.is_object()) refuse(file, "{} is not a JSON object", what);
    return object;
  } catch (const Json::exception& error) {
    const std::string_view cause = error.what();
    refuse(file, "{} is not valid JSON: {}", what, cause.substr(cause.find(' ') + 1, 200));
  }
}

std::string_view header_of(const MappedFile& file) {
  const std::string_view text = file.text();
  const Path& path = file.path();
  u64 length = 0;
  if (text.size() < sizeof length) refuse(path, "it is truncated: {} bytes are too few for a header", text.size());
  std::memcpy(&length, text.data(), sizeof length);
  const usize left = text.size() - sizeof length;
  if (length <= std::min(left, max_header_bytes)) return text.substr(sizeof length, length);

  if (text.starts_with("version https://git-lfs")) refuse(path, "it is only a Git LFS pointer; run `git lfs pull`");
  if (text.starts_with("PK\x03\x04"))
    refuse(path, "it is a zip file, as torch.save and numpy.savez write; convert it to safetensors");
  if (length > max_header_bytes)
    refuse(path, "it is neither safetensors nor .npy: its header would have {} bytes", length);
  refuse(path, "it is truncated: its header should have {} bytes, but only {} follow", length, left);
}

std::vector<u64> sizes_in(const Path& file, const std::string& what, const Json& fields, const char* key) {
  const auto list = fields.find(key);
  if (list == fields.end() || !list->is_array()) refuse(file, "{} has no list \"{}\"", what, key);
  std::vector<u64> sizes;
  for (const Json& size : *list) {
    if (!size.is_number_unsigned()) refuse(file, "{} has {} in its {}", what, in_quotes(size.dump()), key);
    sizes.push_back(size.get<u64>());
  }
  return sizes;
}

/// Its offset counts from the end of the header.
Stored stored_from(const std::shared_ptr<const MappedFile>& file, const std::string& name, const Json& fields) {
  const Path& path = file->path();
  const std::string what = "tensor " + in_quotes(name);
  const auto given = fields.find("dtype");
  if (given == fields.end() || !given->is_string()) refuse(path, "{} has no dtype", what);
  const auto& type_name = given->get_ref<const std::string&>();
  const auto* type = std::ranges::find(types, type_name, &NamedType::first);
  if (type == types.end()) refuse(path, "{} has the dtype {}, which ruda lacks", what, in_quotes(type_name));

  const Shape shape = files::checked_shape(path, what, sizes_in(path, what, fields, "shape"), type->second);
  const Entry entry{name, type->second, shape, path};
  const std::vector<u64> offsets = sizes_in(path, what, fields, "data_offsets");
  if (offsets.size() != 2 || offsets[0] > offsets[1]) refuse(path, "{} has data_offsets that are not a range", what);
  if (offsets[1] - offsets[0] != entry.size_bytes()) {
    refuse(path, "{} is {}, which needs {} bytes, but its data_offsets span {}", what,
           files::describe(entry.dtype, shape), entry.size_bytes(), offsets[1] - offsets[0]);
  }
  return {entry, file, offsets[0]};
}

Metadata metadata_from(const Path& file, const Json& fields) {
  Metadata metadata;
  if (!fields.is_object() && !fields.is_null()) refuse(file, "its metadata is not a JSON object");
  for (const auto& [key, value] : fields.items()) {
    if (!value.is_string()) refuse(file, "its metadata {} is not a string", in_quotes(key));
    metadata[key] = value.get<std::string>();
  }
  return metadata;
}

/// Sorts the tensors, which must fill the `size` bytes after the header exactly.
void require_tiling(const Path& file, std::vector<Stored>& tensors, usize size) {
  std::ranges::sort(tensors, {}, [](const Stored& one) {
    return std::tuple(one.offset, one.entry.size_bytes(), std::string_view(one.entry.name));
  });
  usize end = 0;
  std::string_view last;
  for (const Stored& stored : tensors) {
    const std::string& name = stored.entry.name;
    if (stored.offset < end) refuse(file, "tensors {} and {} overlap", in_quotes(last), in_quotes(name));
    const usize next_end = stored.offset + stored.entry.size_bytes();
    if (next_end > size)
      refuse(file, "it is truncated: tensor {} ends at byte {} of the data, which has {}", in_quotes(name), next_end,
             size);
    if (stored.offset > end)
      refuse(file, "the {} bytes before tensor {} belong to no tensor", stored.offset - end, in_quotes(name));
    end = next_end;
    last = name;
  }
  if (end != size) refuse(file, "its last {} bytes belong to no tensor", size - end);
}

/// The names of the tensors of each shard.
std::map<std::string, std::set<std::string>> read_index(const MappedFile& index) {
  const Path& path = index.path();
  if (index.bytes().size() > max_header_bytes) refuse(path, "{} bytes are too many for an index", index.bytes().size());
  const Json object = parse_object(path, "the index", index.text());
  const auto map = object.find("weight_map");
  if (map == object.end() || !map->is_object()) refuse(path, "it is not an index of shards: it has no weight_map");
  std::map<std::string, std::set<std::string>> shards;
  for (const auto& [name, value] : map->items()) {
    const std::string shard = value.is_string() ? value.get<std::string>() : "";
    if (shard.empty() || shard.find_first_of(std::string_view("/\0", 2)) != std::string::npos)
      refuse(path, "tensor {} is in {}, which is not a file beside the index", in_quotes(name), value.dump());
    shards[shard].insert(name);
  }
  return shards;
}

std::string dump(const Json& object, int indent) {
  try {
    return object.dump(indent);
  } catch (const Json::type_error&) {
    throw ArgumentError("save: names and metadata must be UTF-8");
  }
}

}  // namespace

Listing list_safetensors(const std::shared_ptr<const MappedFile>& file) {
  const std::string_view header = header_of(*file);
  const Json object = parse_object(file->path(), "its header", header);
  Listing listing;
  for (const auto& [name, fields] : object.items()) {
    if (name == metadata_key) {
      listing.metadata = metadata_from(file->path(), fields);
    } else {
      listing.tensors.push_back(stored_from(file, name, fields));
    }
  }
  const usize start = sizeof(u64) + header.size();
  require_tiling(file->path(), listing.tensors, file->bytes().size() - start);
  for (Stored& stored : listing.tensors) stored.offset += start;
  return listing;
}

Listing list_shards(const MappedFile& index) {
  Listing all;
  for (auto& [shard, names] : read_index(index)) {
    const Path path = index.path().parent_path() / shard;
    std::error_code unknown;
    if (!exists(path, unknown) && !unknown)
      refuse(index.path(), "tensor {} is in {}, which is missing", in_quotes(*names.begin()), in_quotes(shard));
    Listing listing = list_safetensors(std::make_shared<const MappedFile>(path));
    for (Stored& stored : listing.tensors) {
      if (names.erase(stored.entry.name) == 0)
        refuse(path, "it has tensor {}, which the index does not place there", in_quotes(stored.entry.name));
      all.tensors.push_back(std::move(stored));
    }
    if (!names.empty()) refuse(path, "it lacks tensor {}, which the index places there", in_quotes(*names.begin()));
    all.metadata.merge(listing.metadata);
  }
  return all;
}

std::vector<std::string> shards_of(const MappedFile& index) {
  std::vector<std::string> shards;
  for (const auto& shard : read_index(index)) shards.push_back(shard.first);
  return shards;
}

std::string safetensors_header(const NamedTensors& tensors, const Metadata& metadata) {
  Json object = Json::object();
  for (const auto& [key, value] : metadata) object[metadata_key][key] = value;
  usize offset = 0;
  for (const auto& [name, tensor] : tensors) {
    const auto* type = std::ranges::find(types, tensor.dtype(), &NamedType::second);
    if (type == types.end()) {
      detail::fail<ArgumentError>("save: tensor {} is of {}, which safetensors lacks; convert it with to",
                                  in_quotes(name), name_of(tensor.dtype()));
    }
    if (name == metadata_key) detail::fail<ArgumentError>("save: safetensors reserves the name {}", metadata_key);
    const usize end = offset + tensor.element_count() * size_of(tensor.dtype());
    Json& fields = object[name];
    fields["dtype"] = std::string(type->first);
    fields["shape"] = std::vector<u64>(tensor.shape().begin(), tensor.shape().end());
    fields["data_offsets"] = std::vector<u64>{offset, end};
    offset = end;
  }
  std::string text = dump(object, -1);
  text.append(-text.size() % sizeof(u64), ' ');
  const u64 length = text.size();
  if (length > max_header_bytes)
    detail::fail<ArgumentError>("save: the header would have {} bytes; the limit is {}", length, max_header_bytes);
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + text;
}

std::string index_text(const std::map<std::string, std::string>& shards, usize total_bytes) {
  Json object;
  object["metadata"]["total_size"] = total_bytes;
  object["weight_map"] = shards;
  return dump(object, 2) + '\n';
}

}  // namespace ruda::store::formats
