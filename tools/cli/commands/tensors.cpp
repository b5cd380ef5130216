// show: what a file of tensors holds.

#include <algorithm>

#include <ruda/store/store.hpp>

#include "commands/commands.hpp"
#include "output/json.hpp"
#include "output/terminal.hpp"
#include "support/format.hpp"
#include "system/text.hpp"

namespace ruda::cli {
namespace {

/// A name with each number's length before it, so that "layer2" sorts before "layer10".
std::string sort_key(const store::Entry& entry) {
  constexpr const char* digits = "0123456789";
  std::string key = entry.name;
  for (usize at = key.find_first_of(digits); at != std::string::npos; at = key.find_first_of(digits, at)) {
    const usize length = std::min(key.find_first_not_of(digits, at), key.size()) - at;
    key.insert(at, 1, static_cast<char>('0' + std::min<usize>(length, 9)));
    at += length + 1;
  }
  return key;
}

}  // namespace

int show_tensors(const std::string& path, bool json) {
  const store::Archive archive(path);
  std::vector<store::Entry> entries = archive.entries();
  std::ranges::sort(entries, {}, sort_key);
  std::vector<Row> rows{titles({"tensor", "dtype", "shape", "size"})};
  Json tensors = Json::array();
  usize elements = 0;
  usize bytes = 0;
  for (const store::Entry& entry : entries) {
    const std::string dtype(name_of(entry.dtype));
    rows.push_back({printable(entry.name), dtype, to_string(entry.shape), byte_size(entry.size_bytes())});
    tensors.push_back({{"name", entry.name},
                       {"dtype", dtype},
                       {"shape", std::vector(entry.shape.begin(), entry.shape.end())},
                       {"bytes", entry.size_bytes()},
                       {"file", entry.file.string()}});
    elements += entry.shape.element_count();
    bytes += entry.size_bytes();
  }
  std::vector<Row> notes;
  for (const auto& [key, value] : archive.metadata()) notes.push_back({{printable(key), Style::dim}, printable(value)});
  const std::string totals = detail::format("\n{}, {}, {}\n", count_of(entries.size(), "tensor"),
                                            count_of(elements, "element"), byte_size(bytes));
  report(json, {{"tensors", tensors}, {"elements", elements}, {"bytes", bytes}, {"metadata", archive.metadata()}},
         table(rows) + totals + table(notes));
  return exit_success;
}

}  // namespace ruda::cli
