#include "fuzz/targets.hpp"

#include <filesystem>
#include <sstream>

#include <ruda/dataset/readers.hpp>
#include <ruda/dataset/table.hpp>
#include <ruda/dsl/dsl.hpp>
#include <ruda/ir/text.hpp>
#include <ruda/rusparse/matrix_market.hpp>
#include <ruda/store/store.hpp>

#include "../../runtime/src/disk_cache.hpp"
#include "support/paths.hpp"

namespace ruda::test {
namespace {

using namespace std::string_literals;
using Seeds = std::vector<std::string>;

void expect(bool holds, const char* what) {
  if (!holds) throw std::logic_error(what);
}

template <class Refusal>
bool is_accepted(const std::function<void()>& read) try {
  read();
  return true;
} catch (const Refusal&) {
  return false;
}

const TempFolder& scratch() {
  static const TempFolder folder;
  return folder;
}

std::filesystem::path as_file(std::string_view input, const std::string& name) {
  write_file(scratch() / name, input);
  return scratch() / name;
}

/// Reads every byte, for the sanitizer to see.
void touch(const HostArray& array) {
  expect(array.bytes().size() == array.shape().element_count() * size_of(array.dtype()), "an array has other bytes");
  ir::Hash::of({reinterpret_cast<const char*>(array.bytes().data()), array.bytes().size()});
}

bool accepts_ir(std::string_view input) {
  std::optional<Program> program;
  // A kernel past a launch's limits is good IR.
  if (!is_accepted<IrError>([&] { program.emplace(ir::parse(input)); })) return false;
  if (!is_accepted<CompileError>([&] { program->function(); })) return true;
  const Program again(ir::parse(program->ir()));
  expect(again.ir() == program->ir() && again.hash() == program->hash(), "canonical IR changes when it is read again");
  return true;
}

Seeds ir_seeds() {
  const std::filesystem::path folder = source_root() / "tests/ir/programs";
  return {read_file(folder / "version1.ir"), read_file(folder / "hardware1.ir")};
}

const ir::Hash cache_key = ir::Hash::of("key");
const std::string cache_file = cache_key.hex() + ".kernel";

detail::DiskCache scratch_cache() { return detail::DiskCache({scratch().path(), 1 << 20}); }

/// The input is what follows the checksum, which a fuzzer would never get right.
bool accepts_cache_entry(std::string_view input) {
  const ir::Hash checksum = ir::Hash::of(input);
  as_file(input, cache_file);
  expect(!scratch_cache().find(cache_key), "an entry with no checksum was taken");
  as_file(std::string(reinterpret_cast<const char*>(&checksum), sizeof checksum).append(input), cache_file);
  const auto entry = scratch_cache().find(cache_key);
  expect(!entry || input.ends_with(entry->code + entry->binary), "an entry has other contents than its file");
  return entry.has_value();
}

Seeds cache_seeds() {
  scratch_cache().store(cache_key, {"code", "binary"});
  return {read_file(scratch() / cache_file).substr(sizeof(ir::Hash))};
}

bool accepts_archive(const std::filesystem::path& file) {
  return is_accepted<FileError>([&] {
    const store::Archive archive(file);
    for (const store::Entry& entry : archive.entries()) touch(archive.array(entry.name));
  });
}

bool accepts_safetensors(std::string_view input) { return accepts_archive(as_file(input, "a.safetensors")); }

Seeds safetensors_seeds() {
  const std::string header = R"({"__metadata__":{"a":"b"},"x":{"dtype":"F32","shape":[2,3],"data_offsets":[0,24]},)"
                             R"("y":{"dtype":"BOOL","shape":[],"data_offsets":[24,25]}})";
  const u64 length = header.size();
  return {std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + std::string(25, '\1')};
}

bool accepts_npy(std::string_view input) { return accepts_archive(as_file(input, "a.npy")); }

Seeds npy_seeds() {
  const auto file = [](const std::string& header, usize bytes) {
    return "\x93NUMPY\1\0"s + static_cast<char>(header.size()) + '\0' + header + std::string(bytes, '\1');
  };
  return {file("{'descr': '<f4', 'fortran_order': False, 'shape': (3,), }\n", 12),
          file("{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3, 2), }\n", 24)};
}

bool accepts_matrix_market(std::string_view input) {
  static const ComputeClient client = ComputeClient::open("cpu");
  return is_accepted<FileError>([&] {
    std::istringstream text{std::string(input)};
    const sparse::CooMatrix matrix = sparse::read_matrix_market(client, text, {.index_dtype = DType::i64});
    for (const int axis : {0, 1}) {
      for (const i64 index : client.read<i64>(axis == 0 ? matrix.row_indices() : matrix.column_indices()))
        expect(static_cast<usize>(index) < matrix.shape()[axis], "an index is outside its matrix");
    }
  });
}

Seeds matrix_market_seeds() {
  return {"%%MatrixMarket matrix coordinate real symmetric\n% comment\n3 3 2\n1 1 4.5e1\n3 2 -1\n",
          "%%MatrixMarket matrix array integer skew-symmetric\r\n3 3\r\n1\r\n2\r\n3\r\n",
          "%%MatrixMarket matrix coordinate pattern general\n2 5 1\n2 4\n"};
}

bool accepts_idx(std::string_view input) {
  return is_accepted<FileError>([&] { touch(dataset::read_idx(as_file(input, "idx"))); });
}

Seeds idx_seeds() { return {"\0\0\x0b\2\0\0\0\1\0\0\0\2abcd"s}; }

void touch(const dataset::Table& table) {
  for (const std::string& name : table.names()) {
    is_accepted<FileError>([&] { expect(table.texts(name).size() == table.rows(), "a column has other rows"); });
    is_accepted<FileError>([&] { touch(table.column(name, {.dtype = DType::i32, .missing = 0})); });
    is_accepted<FileError>([&] { table.lists(name); });
  }
}

bool accepts_csv(std::string_view input) {
  return is_accepted<FileError>([&] { touch(dataset::read_csv(as_file(input, "a.csv"))); });
}

Seeds csv_seeds() {
  return {"Title\r\na;b;\"c \"\"d\"\r\n1,5;\"x\ny\";[1, 2]\r\n\r\n2;NA;[3, 4]\r\n",
          "\xff\xfe"
          "a\0,\0b\0\n\0"
          "1\0,\0"
          "2\0"s};
}

bool accepts_json_lines(std::string_view input) {
  return is_accepted<FileError>([&] { touch(dataset::read_json_lines(as_file(input, "a.jsonl"))); });
}

Seeds json_lines_seeds() { return {"{\"a\": 1, \"b\": {\"c\": [1, 2.5]}}\n{\"a\": null, \"d\": \"x\"}\n"}; }

bool accepts_ptx_function(std::string_view input) {
  const PtxFunction<f32(Vector<f32, 2>)> function(std::string(input), "f");
  return is_accepted<TraceError>([&] { Kernel{"caller", [&] { function({1, 2}); }}.function(); });
}

Seeds ptx_function_seeds() {
  return {
      ".version 8.0\n.global .b8 t[2] = {1, 2}; /* c */\n.extern .func free(.param .b64 p);\n"
      ".visible .func (.param .b32 r) f(.param .align 8 .b8 p[8]) { // c\n.loc 1 1 1\nld.shared::cta.b8 %r, [t]; L: "
      "ret; }"};
}

}  // namespace

const std::vector<FuzzTarget>& fuzz_targets() {
  static const std::vector<FuzzTarget> all{{"ir", accepts_ir, ir_seeds},
                                           {"cache_entry", accepts_cache_entry, cache_seeds},
                                           {"safetensors", accepts_safetensors, safetensors_seeds},
                                           {"npy", accepts_npy, npy_seeds},
                                           {"matrix_market", accepts_matrix_market, matrix_market_seeds},
                                           {"idx", accepts_idx, idx_seeds},
                                           {"csv", accepts_csv, csv_seeds},
                                           {"json_lines", accepts_json_lines, json_lines_seeds},
                                           {"ptx_function", accepts_ptx_function, ptx_function_seeds}};
  return all;
}

}  // namespace ruda::test
