#include <sstream>

#include <ruda/rusparse/matrix_market.hpp>

#include "rusparse/host_matrix.hpp"
#include "support/paths.hpp"

namespace ruda::test {
namespace {

using sparse::CooMatrix;

const std::string banner = "%%MatrixMarket matrix ";

CooMatrix read(const std::string& text, const sparse::MatrixMarketOptions& options = {}) {
  std::istringstream stream(text);
  return sparse::read_matrix_market(ComputeClient::open("cpu"), stream, options);
}

/// Row-major, with repeats added up.
Reals elements_of(const CooMatrix& matrix, const ComputeClient& client = ComputeClient::open("cpu")) {
  const Reals rows = read_reals(client, matrix.row_indices());
  const Reals columns = read_reals(client, matrix.column_indices());
  const Reals values = read_reals(client, matrix.values());
  Reals elements(matrix.shape().element_count());
  for (usize i = 0; i < values.size(); ++i)
    elements.at(static_cast<usize>(rows[i] * matrix.shape()[1] + columns[i])) += values[i];
  return elements;
}

TEST_CASE("Matrix Market files have fields, symmetries and two formats", "[sparse][matrix_market]") {
  for (const auto& [rest, expected] : std::vector<std::pair<std::string, Reals>>{
           {"coordinate real general\n2 3 3\n2 3 1.5\n1 1 -2\n2 3 1\n", {-2, 0, 0, 0, 0, 2.5}},
           {"coordinate integer symmetric\n2 2 2\n1 1 7\n2 1 3\n", {7, 3, 3, 0}},
           {"coordinate real symmetric\n2 2 1\n1 2 3\n", {0, 3, 3, 0}},
           {"coordinate double hermitian\n2 2 1\n2 1 3\n", {0, 3, 3, 0}},
           {"coordinate real skew-symmetric\n2 2 1\n2 1 3\n", {0, -3, 3, 0}},
           {"coordinate pattern symmetric\n2 2 2\n2 1\n2 2\n", {0, 1, 1, 1}},
           {"coordinate real general\n0 0 0\n", {}},
           {"array real general\n2 3\n1\n2\n0\n4\n5\n6\n", {1, 0, 5, 2, 4, 6}},
           {"array integer symmetric\n2 2\n1\n2\n3\n", {1, 2, 2, 3}},
           {"array real skew-symmetric\n3 3\n1\n2\n3\n", {0, -1, -2, 1, 0, -3, 2, 3, 0}}}) {
    CAPTURE(rest);
    CHECK(elements_of(read(banner + rest)) == expected);
  }
}

TEST_CASE("Matrix Market files may be spelled in many ways", "[sparse][matrix_market]") {
  for (const std::string text : {
           "%%MatrixMarket matrix coordinate real general\r\n% note\r\n2 2 2\r\n1 1 0.5\r\n2 1 -250\r\n",
           "%%MATRIXMARKET Matrix COORDINATE Real GENERAL\n2 2 2\n1 1 5E-1\n2 1 -2.5D+02",
           "\xef\xbb\xbf%%MatrixMarket\tmatrix  coordinate real general \n\n%\n 2\t2 2\n\n+1 01 +.5 % half\n% more\n"
           "2 1 -250.\n \n",
       }) {
    CAPTURE(text);
    CHECK(elements_of(read(text)) == Reals{0.5, 0, -250, 0});
  }
  const Reals odd = elements_of(read(banner + "array real general\n4 1\nNaN\n-Inf\n1e-400\n5e-324\n"));
  CHECK((std::isnan(odd[0]) && odd[1] == -INFINITY && odd[2] == 0 && odd[3] == 5e-324));
}

TEST_CASE("Matrix Market files give the types that are asked for", "[sparse][matrix_market]") {
  const ComputeClient client = each_device();
  const TempFolder folder;
  write_file(folder / "a.mtx", banner + "coordinate integer general\n1 2 1\n1 2 9007199254740993\n");
  const CooMatrix exact = sparse::read_matrix_market(client, folder / "a.mtx");
  CHECK(client.read<i64>(exact.values()) == std::vector<i64>{9007199254740993});
  CHECK(client.read<i32>(exact.column_indices()) == std::vector{1});
  const CooMatrix rounded = sparse::read_matrix_market(client, folder / "a.mtx", {DType::bf16, DType::i64});
  CHECK((rounded.dtype() == DType::bf16 && rounded.row_indices().dtype() == DType::i64));
  CHECK(elements_of(rounded, client) == Reals{0, 0x1p53});

  const std::string wide = banner + "coordinate pattern general\n1 5000000000 1\n1 5000000000\n";
  CHECK(read_reals(ComputeClient::open("cpu"), read(wide).column_indices()) == Reals{4'999'999'999});
  CHECK_FAILS(read(wide, {.index_dtype = DType::i32}), ArgumentError, "needs an index_dtype of i64");
  CHECK_FAILS(sparse::read_matrix_market(client, folder / "a.mtx", {DType::i32}), FileError, "a.mtx",
              "line 3: i32 cannot hold the value \"9007199254740993\"");
  CHECK_FAILS(sparse::read_matrix_market(client, folder / "a.mtx", {DType::f16}), FileError, "f16 cannot hold");
  CHECK_FAILS(sparse::read_matrix_market(client, folder / "b.mtx"), FileError, "b.mtx", "No such file");
  CHECK_FAILS(sparse::read_matrix_market(client, folder.path()), FileError, "Is a directory");
}

TEST_CASE("a bad Matrix Market file is refused with its line", "[sparse][matrix_market]") {
  const std::string general = banner + "coordinate real general\n";
  for (const auto& [text, problem] : std::vector<std::pair<std::string, std::string>>{
           {"", "line 1: it is empty"},
           {"2 2 0\n", "must start with a banner"},
           {banner + "coordinate real\r\n", "the banner has 4 words"},
           {banner + "coordinate real general\r1 1 0\r", "end in CR alone"},
           {"\x1f\x8b\x08", "gunzip"},
           {banner + "coordinate complex general\n", "complex"},
           {banner + "coordinate real lower\n", "\"lower\" where it needs one of"},
           {banner + "array pattern general\n", "cannot be a pattern"},
           {general + "% note\n", "truncated before the sizes"},
           {general + "2 2\n", "line 2: it must give the counts of rows, columns and entries"},
           {general + "2 -2 0\n", "\"-2\" is not a count"},
           {general + "4294967296 4294967296 0\n", "2^63"},
           {general + "2 2 1000000000000\n1 1 1\n", "truncated after 1 of its 1000000000000 entries"},
           {general + "2 2 2\n1 1 1\n2 2", "truncated after 1 of its 2"},
           {general + "2 2 1\n1 1 1\n2 2 2\n", "line 4: it has more than the 1"},
           {general + "2 2 1\n0 1 1\n", "the row is \"0\", but must be from 1 to 2"},
           {general + "2 2 1\n1 3 1\n", "the column is \"3\""},
           {general + "2 2 1\n1 1 1,5\n", "\"1,5\" is not a number"},
           {general + "2 2 1\n1 1 1e999\n", "f64 cannot hold"},
           {general + "2 2 1\n1 1 1 0\n", "has 4 words"},
           {banner + "coordinate integer general\n2 2 1\n1 1 1.5\n", "the banner says integer"},
           {banner + "coordinate real symmetric\n2 3 0\n", "cannot be symmetric"},
           {banner + "coordinate real symmetric\n2 2 2\n1 2 1\n2 1 1\n", "both (1, 2) and (2, 1)"},
           {banner + "coordinate real skew-symmetric\n2 2 1\n1 1 1\n", "diagonal"}}) {
    CAPTURE(text);
    CHECK_FAILS(read(text), FileError, "the stream: line", problem);
  }
}

}  // namespace
}  // namespace ruda::test
