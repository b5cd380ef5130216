// Kernels that the tests export, for exported_user.c.
#include "../../../samples/gemm.hpp"

using namespace ruda;

const Kernel affine{"affine */ \"?\?/\n",
                    {.parameters = {"x", "int", "negates", "shift", "count", "y"}},
                    [](const Array<f32>& x, Val<f32> scale, Val<bool> negates, Val<Vector<f32, 2>> shift,
                       Val<usize> count, Array<f32>& y) {
  for_(0, count,
       [&](Val<usize> i) { y.store(4 * i, x.load<4>(4 * i) * select(negates, -scale, scale) + shift[0] - shift[1]); });
}};

const Kernel reverse_rows{"reverse_rows", [](const View<i32>& from, View<i32>& to) {
  Shared<i32> row(20000);
  for_(UNIT_POS, from.shape(1), GROUP_DIM, [&](Val<usize> i) { row[i] = from(GROUP_POS, i); });
  sync_group();
  for_(UNIT_POS, from.shape(1), GROUP_DIM, [&](Val<usize> i) { to(GROUP_POS, i) = row[from.shape(1) - 1 - i]; });
}};

const sample::Gemm tiles;
const Kernel gemm = tiles.kernel();

const Kernel talkative{"talkative", [] { print_("hello"); }};
