#include <ruda/dataset/readers.hpp>
#include <ruda/dataset/table.hpp>
#include <ruda/store/store.hpp>

#include "support/errors.hpp"
#include "support/paths.hpp"
#include "support/process.hpp"
#include "support/skip.hpp"

namespace ruda::test {
namespace {

using namespace dataset;
using namespace std::string_literals;
using Texts = std::vector<std::string>;

/// Writes files in a folder of its own.
class Files : public TempFolder {
 public:
  std::filesystem::path with(const std::string& bytes, const std::string& name = "data") const {
    create_directories((*this / name).parent_path());
    write_file(*this / name, bytes);
    return *this / name;
  }

  Table csv(const std::string& text, const CsvOptions& options = {}) const { return read_csv(with(text), options); }
  Table json(const std::string& text) const { return read_json_lines(with(text)); }
};

std::string utf16(const std::string& ascii) {
  std::string text = "\xff\xfe";
  for (const char c : ascii) text += {c, '\0'};
  return text;
}

TEST_CASE("a CSV file reads the same however it was saved", "[dataset]") {
  const Files files;
  const std::string text =
      GENERATE("x,y,kind\n1.5,-2,cat\n0.25,1e3,dog\n"s, "\xef\xbb\xbfx,y,kind\r\n1.5,-2,cat\r\n0.25,1e3,dog"s,
               "x,y,kind\r1.5,-2,cat\r.25,+1000,dog\r"s, "x;y;kind\n1,5;-2;cat\n0,25;1,000E+03;dog\n"s,
               "sep=;\nx;y;kind\n1.5;-2;cat\n0.25;1000;dog\n"s,
               "\"x\",\"y\",\"kind\"\n\"1,5\",\"-2\",\"cat\"\n\"0,25\",\"1000\",\"dog\"\n"s,
               "Pets, by weight\n\nx;y;kind\n1,5;-2;cat\n;;\n0,25;1000;dog\n\n"s,
               "Pets,,\n,,\nx,y,kind\n1.5,-2,cat\n  \n0.25,1000,dog\n,,\n"s,
               "x , y , kind,\n 1.5 , -2 , \"cat\" ,\n0.25,1000,dog,,\n"s, "x|y|kind\n1.5|-2|cat\n0.25|1000|dog\n"s,
               utf16("x\ty\tkind\r\n1.5\t-2\tcat\r\n0.25\t1000\tdog\r\n"));
  INFO(text);
  const Table table = files.csv(text);
  CHECK(table.names() == Texts{"x", "y", "kind"});
  CHECK(table.columns({"y", "x"}).to_vector<f32>() == std::vector<f32>{-2, 1.5, 1000, 0.25});
  CHECK(table.texts("kind") == Texts{"cat", "dog"});
}

TEST_CASE("a table gives texts, numbers, lists and labels", "[dataset]") {
  const Files files;
  const Table table =
      files.csv("note,n,v,k\n\"a, \"\"b\"\"\n\nc\",9007199254740993,\"[1, 2]\",z\n5\" nail,NA,\"[3,4]\",a\n");
  CHECK(table.texts("note") == Texts{"a, \"b\"\n\nc", "5\" nail"});
  CHECK(table.column("n", {DType::i64, -1}).to_vector<i64>() == std::vector<i64>{9007199254740993, -1});
  CHECK(table.column("v").shape() == Shape{2, 2});
  CHECK(table.column("v").to_vector<f32>() == std::vector<f32>{1, 2, 3, 4});
  CHECK(table.labels("k").classes == Texts{"a", "z"});
  CHECK(table.labels("k").indices.to_vector<i64>() == std::vector<i64>{1, 0});
  CHECK(table.labels("k", {"z", "q", "a"}).indices.to_vector<i64>() == std::vector<i64>{0, 2});
  CHECK(files.csv("Title\n1,2\n3,4\n", {.has_header = false}).column("1").to_vector<f32>() == std::vector<f32>{2, 4});
  CHECK(files.csv("A,b,B\n−1,2,3\n").columns({"a", "B"}).to_vector<f32>() == std::vector<f32>{-1, 3});
  CHECK(files.csv("cat,,\ndog,1,2\n", {.has_header = false}).rows() == 2);
  CHECK(files.csv("a,b\nx,y\n1,2\n", {.title_lines = 1}).names() == Texts{"x", "y"});
  CHECK(files.csv("x;y\n1,250;2\n", {.decimal_mark = ','}).column("x").to_vector<f32>()[0] == 1.25);

  CHECK_FAILS(table.column("n"), FileError, "/data: line 5, column \"n\"", "missing");
  CHECK_FAILS(table.column("n", {DType::i32}), FileError, "line 2", "i32 cannot hold");
  CHECK_FAILS(table.column("k"), FileError, "line 2", "\"z\" is not a number");
  CHECK_FAILS(table.column("x"), FileError, "no column \"x\"", "\"note\"");
  CHECK_FAILS(table.labels("k", {"z"}), FileError, "line 5", "\"a\" is not among \"z\"");
}

TEST_CASE("a CSV file that is damaged or ambiguous is refused by its line", "[dataset]") {
  const Files files;
  CHECK_FAILS(files.csv("x,y,z\n1,2,3\n\n4,5\n"), FileError, "line 4", "2 cells", "line 1 has 3");
  CHECK_FAILS(files.csv("x,y\n1,2\n1,2,3\n1,2\n"), FileError, "line 3", "3 cells");
  CHECK_FAILS(files.csv("x,y\n1,\"2\n3,4\n"), FileError, "line 2", "never closed");
  CHECK_FAILS(files.csv("x,y\n1,\"2\"3\n"), FileError, "line 2", "closing quote");
  CHECK_FAILS(files.csv("1,2\n3,4\n"), FileError, "line 1", "has_header");
  CHECK_FAILS(files.csv("x\n1,5\n2,5\n"), FileError, "line 2", "has_header");
  CHECK_FAILS(files.csv("x,y\n1,2\nx,y\n"), FileError, "line 3", "repeats the header");
  CHECK_FAILS(files.csv("x;y\n1.234;2\n").column("x"), FileError, "line 2", "\"1.234\"", "decimal_mark");
  CHECK_FAILS(files.csv("x,y\n\"1,234\",2\n").column("x"), FileError, "line 2", "\"1,234\"", "decimal_mark");
  CHECK_FAILS(files.csv("x,y\n1e39,2\n").column("x"), FileError, "line 2", "f32 cannot hold");
  CHECK_FAILS(files.csv("x,y\n1.5,2\n").column("x", {DType::i64}), FileError, "line 2", "i64 cannot hold 1.5");
  CHECK_FAILS(files.csv("x,x\n1,2\n").column("x"), FileError, "2 columns");
  CHECK_FAILS(files.csv("PK\3\4\0"s), FileError, "not text");
  CHECK_FAILS(files.csv("x,y\n"), FileError, "no rows");
  CHECK_FAILS(files.csv("\n"), FileError, "no table");
  CHECK_FAILS(read_csv(files.path()), FileError, "directory");
}

TEST_CASE("JSON Lines become a table", "[dataset]") {
  const Files files;
  const Table table = files.json(
      "\xef\xbb\xbf{\"text\": \"caf\\u00e9\", \"ids\": [1, 2, 3], \"meta\": {\"ok\": true}, \"x\": 0.1}\r\n\r\n"
      "{\"ids\": [], \"meta\": {\"ok\": false}, \"x\": null, \"late\": 4}");
  CHECK(table.texts("text") == Texts{"café", ""});
  CHECK(table.column("meta.ok", {DType::u8}).to_vector<u8>() == std::vector<u8>{1, 0});
  CHECK(table.columns({"x", "late"}, {DType::f64, 9}).to_vector<f64>() == std::vector<f64>{0.1, 9, 9, 4});
  CHECK(table.lists("ids", {DType::i32})[0].to_vector<i32>() == std::vector<i32>{1, 2, 3});
  CHECK(table.lists("ids")[1].shape() == Shape{0});
  CHECK_FAILS(table.column("ids"), FileError, "line 3", "0 numbers", "the first has 3");
  CHECK_FAILS(files.json("{}\n\n{\"a\": 1,}\n"), FileError, "line 3", "column 9");
  CHECK_FAILS(files.json("[{}]\n"), FileError, "line 1", "array");
  CHECK_FAILS(files.json(std::string(100'000, '[')), FileError, "line 1", "nested");
}

TEST_CASE("IDX and token files are read, and their sizes checked", "[dataset]") {
  const Files files;
  const std::string idx = "\0\0\x0b\2\0\0\0\2\0\0\0\1\1\2\xff\xfe"s;
  CHECK(read_idx(files.with(idx)).shape() == Shape{2, 1});
  CHECK(read_idx(files.with(idx)).to_vector<i16>() == std::vector<i16>{258, -2});
  for (usize size = 0; size < idx.size(); ++size) CHECK_THROWS_AS(read_idx(files.with(idx.substr(0, size))), FileError);
  CHECK_FAILS(read_idx(files.with(idx + '\0')), FileError, "/data: ", "goes on");
  CHECK_FAILS(read_idx(files.with("\0\0\x08\2\x7f\0\0\0\x7f\0\0\0abc"s)), FileError, "truncated", "but 3 follow");

  CHECK(read_tokens(files.with("\1\2\3\0"s)).to_vector<u16>() == std::vector<u16>{513, 3});
  CHECK_FAILS(read_tokens(files.with("abc")), FileError, "3 bytes", "u16");
  store::save_npy(files / "t.npy", Tensor::from(ComputeClient::open("cpu"), std::vector<i32>{7, 70000}));
  CHECK(read_tokens(files / "t.npy").to_vector<i32>() == std::vector<i32>{7, 70000});

  if (!find_tool("gzip")) return skip("gzip is not on PATH");
  const std::string packed = run({"gzip", "-c", files.with(idx)}).out;
  CHECK(read_idx(files.with(packed)).to_vector<i16>() == std::vector<i16>{258, -2});
  CHECK_FAILS(read_idx(files.with(packed.substr(0, packed.size() - 3))), FileError, "truncated");
  std::string damaged = packed;
  damaged[damaged.size() - 6] ^= 1;
  CHECK_FAILS(read_idx(files.with(damaged)), FileError, "damaged");
  CHECK(files.csv(run({"gzip", "-c", files.with("x,y\n1,2\n")}).out).rows() == 1);
}

/// A BMP of one row of two pixels.
std::string bitmap(const std::string& blue_green_red) {
  std::string bytes = "BM";
  for (const u32 field : {62U, 0U, 54U, 40U, 2U, 1U, 24U << 16 | 1, 0U, 8U, 0U, 0U, 0U, 0U})
    bytes.append(reinterpret_cast<const char*>(&field), sizeof field);
  return bytes + blue_green_red + "\0\0"s;
}

TEST_CASE("an image folder has a class for each folder", "[dataset]") {
  const Files files;
  const std::string image = bitmap("\1\2\3\4\5\6");
  for (const char* name : {"set/dog/b.BMP", "set/dog/more/a.bmp", "set/dog/._b.bmp", "set/__MACOSX/dog/b.bmp"})
    files.with(image, name);
  files.with(bitmap("\7\10\11\7\10\11"), "set/cat/z.bmp");
  files.with("", "set/cat/Thumbs.db");
  const ImageFolder folder = read_image_folder(files / "set");
  CHECK(folder.classes == Texts{"cat", "dog"});
  REQUIRE(folder.samples.size() == 3);
  CHECK(folder.files[2] == files / "set/dog/more/a.bmp");
  CHECK(folder.ignored == std::vector{files / "set/__MACOSX", files / "set/cat/Thumbs.db"});
  CHECK(folder.samples[1][0].shape() == Shape{3, 1, 2});
  CHECK(folder.samples[1][0].to_vector<u8>() == std::vector<u8>{3, 6, 2, 5, 1, 4});
  CHECK(folder.samples[1][1].to_vector<i64>()[0] == 1);
  const HostArray resized = read_image_folder(files / "set", {.height = 2, .width = 3}).samples[0][0];
  CHECK(resized.shape() == Shape{3, 2, 3});
  CHECK(resized[2].to_vector<u8>() == std::vector<u8>(6, 7));

  const std::string png =
      "\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\2\0\0\0\1\x08\2\0\0\0\x7b\x40\xe8\xdd\0\0\0\x0fIDAT"
      "\x78\x9c\x63\x64\x66\x62\x64\x66\x66\6\0\0\x40\0\x11\xfe\x0f\x46\x95\0\0\0\0IEND\xae\x42\x60\x82"s;
  CHECK(read_image(files.with(png), {.channels = 4}).to_vector<u8>() == std::vector<u8>{3, 6, 2, 5, 1, 4, 255, 255});
  CHECK_FAILS(read_image(files.with(image.substr(0, 57))), FileError, "/data: ", "truncated");
  CHECK_FAILS(read_image(files.with(png.substr(0, 50))), FileError, "/data: ", "damaged");
  CHECK_FAILS(read_image(files.with("<html>")), FileError, "not a PNG");
  CHECK_FAILS(read_image_folder(files / "set/cat"), FileError, "no folders");
  files.with("", "set/eel/a.webp");
  CHECK_FAILS(read_image_folder(files / "set"), FileError, "set/eel", "no PNG");
}

}  // namespace
}  // namespace ruda::test
