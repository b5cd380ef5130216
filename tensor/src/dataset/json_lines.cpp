#include <map>

#include <nlohmann/json.hpp>

#include "dataset/cells.hpp"

namespace ruda::dataset {
namespace {

using files::refuse;
using Json = nlohmann::json;

Json parse_line(const files::Path& file, usize number, std::string_view line) {
  const auto limit_depth = [&](int depth, Json::parse_event_t, const Json&) {
    if (depth > 64) refuse(file, "line {}: it is nested too deeply", number);
    return true;
  };
  try {
    return Json::parse(line, limit_depth);
  } catch (const Json::exception& error) {
    // The parser's own count of lines is of no use here.
    const std::string_view message = error.what();
    const usize column = message.find("column");
    refuse(file, "line {}: it is not one whole JSON value: {}", number,
           message.substr(column != std::string_view::npos ? column : message.find(' ') + 1, 200));
  }
}

/// Adds the values of objects to the last row of a table.
class RowWriter {
 public:
  explicit RowWriter(Table::Cells& table) : table_(table) {}

  void add(const Json& object, const std::string& prefix = "") {
    for (const auto& [key, value] : object.items()) {
      if (value.is_object()) {
        add(value, prefix + key + '.');
      } else {
        set(prefix + key, value.is_string() ? value.get<std::string>() : (value.is_null() ? "" : value.dump()));
      }
    }
  }

 private:
  void set(const std::string& name, std::string_view cell) {
    const auto [place, is_new] = index_of_.emplace(name, table_.columns.size());
    Column& column = is_new ? table_.columns.emplace_back(name) : table_.columns[place->second];
    const usize row = table_.lines.size() - 1;
    if (column.has(row)) refuse(table_.file, "line {}: it has {} twice", table_.lines[row], files::in_quotes(name));
    column.set(row, cell);
  }

  Table::Cells& table_;
  std::map<std::string, usize> index_of_;
};

}  // namespace

Table read_json_lines(const files::Path& file) {
  const std::string text = read_text(file);
  const auto table = std::make_shared<Table::Cells>(Table::Cells{file});
  RowWriter writer(*table);
  Lines lines(text);
  while (const std::optional<std::string_view> line = lines.next()) {
    if (trimmed(*line).empty()) continue;
    const Json object = parse_line(file, lines.number(), *line);
    if (!object.is_object())
      refuse(file, "line {}: it holds a JSON {}, but each line must be an object", lines.number(), object.type_name());
    table->lines.push_back(lines.number());
    writer.add(object);
  }
  if (table->lines.empty()) refuse(file, "it has no rows");
  return Table(table);
}

}  // namespace ruda::dataset
