// Llama, Mistral, Qwen2 and Qwen3. The file's tensors say which has biases and per-head norms.

#include "compiler/models/Models.h"
#include "compiler/models/Rope.h"

#include <cmath>

using mlir::Value;

namespace ds4 {
namespace {

struct Llama {
  int64_t layers, width, ffnWidth, heads, cacheHeads, headSize, context;
  double eps;
  graph::Pairing pairing;
  RopeFrequencies rope;

  Value attention(ModelBuilder &b, Value x, const Angles &angles) const {
    Value q = b.linear(x, "attn_q", heads * headSize);
    Value k = b.linear(x, "attn_k", cacheHeads * headSize);
    Value v = b.linear(x, "attn_v", cacheHeads * headSize);
    if (b.has("attn_q_norm") || b.source().architecture == "qwen3") {
      q = b.rmsNorm(q, "attn_q_norm", headSize, eps);
      k = b.rmsNorm(k, "attn_k_norm", headSize, eps);
    }
    q = b.rope(q, angles);
    k = b.rope(k, angles);
    Value o = b.attention(q, k, v, headSize, 1 / std::sqrt(headSize));
    return b.linear(o, "attn_output", width);
  }

  Value feedForward(ModelBuilder &b, Value x) const {
    Value gate = b.silu(b.linear(x, "ffn_gate", ffnWidth));
    return b.linear(b.mul(gate, b.linear(x, "ffn_up", ffnWidth)), "ffn_down", width);
  }

  void build(ModelBuilder &b) const {
    b.forward([&] {
      Value x = b.lookup("token_embd", width);
      Angles angles = b.angles(rope.frequencies, "rope_freqs", rope.magnitude, pairing);
      for (int64_t layer = 0; layer < layers && !b.failed(); ++layer) {
        b.enterLayer(layer);
        x = b.add(x, attention(b, b.rmsNorm(x, "attn_norm", width, eps), angles));
        x = b.add(x, feedForward(b, b.rmsNorm(x, "ffn_norm", width, eps)));
      }
      return x;
    });
    b.head([&](Value x) {
      return b.linear(b.rmsNorm(x, "output_norm", width, eps),
                      b.has("output") ? "output" : "token_embd", b.rowsOf("token_embd"));
    });
  }
};

} // namespace

static Result<Llama> readLlama(const ModelBuilder &b) {
  const ModelSource &source = b.source();
  DS4_ASSIGN(int64_t experts, source.metadata.integer(b.key("expert_count"), 0));
  if (experts > 0)
    return fail("'{}' is a mixture of {} experts, and only dense {} models are supported",
                source.path.string(), experts, source.architecture);

  Llama m;
  DS4_ASSIGN(m.layers, b.dimension("block_count"));
  DS4_ASSIGN(m.width, b.dimension("embedding_length"));
  DS4_ASSIGN(m.ffnWidth, b.dimension("feed_forward_length"));
  DS4_ASSIGN(m.heads, b.dimension("attention.head_count"));
  DS4_ASSIGN(m.cacheHeads, b.dimension("attention.head_count_kv", m.heads));
  DS4_ASSIGN(m.headSize, b.dimension("attention.key_length", m.width / m.heads));
  if (m.heads % m.cacheHeads != 0 || !graph::isSupportedHeadSize(m.headSize))
    return fail("'{}' has {} heads of {} values over {} key heads; the heads must share key heads "
                "evenly, and their size must be a multiple of 16 up to 512",
                source.path.string(), m.heads, m.headSize, m.cacheHeads);
  DS4_ASSIGN(m.eps, source.metadata.real(b.key("attention.layer_norm_rms_epsilon")));
  if (!(m.eps >= 0 && m.eps < 1))
    return fail("'{}' gives the norms' epsilon as {}; the file is damaged", source.path.string(),
                m.eps);
  DS4_ASSIGN(m.rope, readRopeFrequencies(source, m.headSize));

  // The GGUF converter reorders Llama's rows so that pairs are adjacent.
  DS4_ASSIGN(std::string pairing,
             source.metadata.text(b.key("rope.pairing"),
                                  source.architecture == "llama" ? "adjacent" : "halves"));
  m.pairing = pairing == "halves" ? graph::Pairing::Halves : graph::Pairing::Adjacent;

  // Within its window, sliding attention is full attention.
  DS4_ASSIGN(m.context, b.dimension("context_length"));
  DS4_ASSIGN(int64_t window, source.metadata.integer(b.key("attention.sliding_window"), 0));
  if (window > 0)
    m.context = std::min(m.context, window);
  return m;
}

Result<int64_t> buildLlama(ModelBuilder &b) {
  DS4_ASSIGN(Llama model, readLlama(b));
  model.build(b);
  return model.context;
}

} // namespace ds4
