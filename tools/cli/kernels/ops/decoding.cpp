#include <ruda/rudnn/decoding.hpp>
#include <ruda/rudnn/rotary.hpp>

#include "kernels/operands.hpp"

namespace ruda::cli {
namespace {

dnn::KeyValueCache plain_cache(Operands& with) {
  return {with("keys", "BGLD"), with("values", "BGLD"), with("lengths", "B", DType::i32)};
}

std::vector<Builtin> decoding_ops() {
  const std::vector floats{DType::bf16, DType::f16, DType::f32};
  return {
      {"dnn.decode_attention",
       "Attention of q[B, H, Q, D] over a cache[B, G, L, D]",
       floats,
       {{"B", 8}, {"H", 32}, {"G", 8}, {"Q", 1}, {"L", 4096}, {"D", 128}},
       [](Operands& with) { dnn::decode_attention(with.client, with("q", "BHQD"), plain_cache(with)); }},
      {"dnn.decode_attention_paged",
       "Attention of q[B, H, Q, D] over a cache[P, G, S, D], by pages[B, M]",
       floats,
       {{"B", 8}, {"H", 32}, {"G", 8}, {"Q", 1}, {"P", 2048}, {"S", 16}, {"M", 256}, {"D", 128}},
       [](Operands& with) {
    dnn::decode_attention(with.client, with("q", "BHQD"),
                          {with("keys", "PGSD"), with("values", "PGSD"), with("lengths", "B", DType::i32),
                           with("pages", "BM", DType::i32)});
  }},
      {"dnn.append_to_cache",
       "k and v[B, G, Q, D] to the end of a cache[B, G, L, D]",
       floats,
       {{"B", 8}, {"G", 8}, {"Q", 1}, {"L", 4096}, {"D", 128}},
       [](Operands& with) {
    dnn::append_to_cache(with.client, with("k", "BGQD"), with("v", "BGQD"), plain_cache(with));
  }},
      {"dnn.rotary_embedding",
       "The pairs of x[B, H, L, D], turned by their positions",
       floats,
       {{"B", 4}, {"H", 16}, {"L", 4096}, {"D", 128}},
       [](Operands& with) { dnn::rotary_embedding(with.client, with("x", "BHLD")); }},
  };
}

const RegisterOps registered(decoding_ops);

}  // namespace
}  // namespace ruda::cli
