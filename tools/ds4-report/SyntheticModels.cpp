#include "tools/ds4-report/SyntheticModels.h"

namespace ds4 {

using enum RandomGguf::Format;

/// Adds the settings, the embedding and the output that every family has.
static RandomGguf startModel(const std::string &architecture, int layers, int width, int tokens) {
  RandomGguf model(architecture, tokens);
  model.set({{"block_count", layers},
             {"context_length", 4096},
             {"embedding_length", width},
             {"attention.layer_norm_rms_epsilon", 1e-6F},
             {"rope.freq_base", 10000.0F}});
  model.addMatrix("token_embd.weight", Q4_K, {width, tokens});
  model.addVector("output_norm.weight", width);
  model.addMatrix("output.weight", Q6_K, {width, tokens});
  return model;
}

static void setHeads(RandomGguf &model, int heads, int cacheHeads, int size, int rotary) {
  model.set({{"attention.head_count", heads},
             {"attention.head_count_kv", cacheHeads},
             {"attention.key_length", size},
             {"attention.value_length", size},
             {"rope.dimension_count", rotary}});
}

/// Returns the layers of Llama 3.2 1B, in the formats of Q4_K_M. Their 0.6 GB exceed every GPU's
/// caches, and they are alike, so they share their kernels.
static RandomGguf llama() {
  constexpr int kLayers = 16, kWidth = 2048, kInner = 8192, kHeadSize = 64, kCacheHeads = 8;
  RandomGguf model = startModel("llama", kLayers, kWidth, 32768);
  setHeads(model, kWidth / kHeadSize, kCacheHeads, kHeadSize, kHeadSize);
  model.set({{"feed_forward_length", kInner}});
  for (int layer = 0; layer < kLayers; ++layer) {
    auto name = [&](std::string_view part) { return fmt::format("blk.{}.{}.weight", layer, part); };
    model.addVector(name("attn_norm"), kWidth);
    model.addMatrix(name("attn_q"), Q4_K, {kWidth, kWidth});
    model.addMatrix(name("attn_k"), Q4_K, {kWidth, kCacheHeads * kHeadSize});
    model.addMatrix(name("attn_v"), Q6_K, {kWidth, kCacheHeads * kHeadSize});
    model.addMatrix(name("attn_output"), Q4_K, {kWidth, kWidth});
    model.addVector(name("ffn_norm"), kWidth);
    model.addMatrix(name("ffn_gate"), Q4_K, {kWidth, kInner});
    model.addMatrix(name("ffn_up"), Q4_K, {kWidth, kInner});
    model.addMatrix(name("ffn_down"), Q6_K, {kInner, kWidth});
  }
  return model;
}

/// Returns a Qwen3.5 with a layer of the delta rule and one of attention, with heads of real size.
static RandomGguf qwen() {
  constexpr int kWidth = 256, kHeads = 4, kCacheHeads = 2, kHeadSize = 256;
  constexpr int kStateSize = 128, kValueHeads = 2;
  constexpr int kValues = kValueHeads * kStateSize, kChannels = 2 * kStateSize + kValues, kTaps = 4;
  RandomGguf model = startModel("qwen35", 2, kWidth, 512);
  setHeads(model, kHeads, kCacheHeads, kHeadSize, 64);
  model.set({{"feed_forward_length", kWidth},
             {"full_attention_interval", 2},
             {"rope.dimension_sections", std::vector{11, 11, 10, 0}},
             {"ssm.conv_kernel", kTaps},
             {"ssm.state_size", kStateSize},
             {"ssm.group_count", 1},
             {"ssm.time_step_rank", kValueHeads},
             {"ssm.inner_size", kValues}});
  for (std::string layer : {"blk.0.", "blk.1."}) {
    for (const char *norm : {"attn_norm.weight", "post_attention_norm.weight"})
      model.addVector(layer + norm, kWidth);
    for (const char *matrix : {"ffn_gate.weight", "ffn_up.weight", "ffn_down.weight"})
      model.addMatrix(layer + matrix, Q8_0, {kWidth, kWidth});
  }
  model.addMatrix("blk.0.attn_qkv.weight", Q8_0, {kWidth, kChannels});
  model.addMatrix("blk.0.attn_gate.weight", Q8_0, {kWidth, kValues});
  model.addMatrix("blk.0.ssm_conv1d.weight", F32, {kTaps, kChannels});
  model.addMatrix("blk.0.ssm_alpha.weight", F32, {kWidth, kValueHeads});
  model.addMatrix("blk.0.ssm_beta.weight", F32, {kWidth, kValueHeads});
  model.addVector("blk.0.ssm_a", kValueHeads, -0.5);
  model.addVector("blk.0.ssm_dt.bias", kValueHeads, -1);
  model.addVector("blk.0.ssm_norm.weight", kStateSize);
  model.addMatrix("blk.0.ssm_out.weight", Q8_0, {kValues, kWidth});

  model.addMatrix("blk.1.attn_q.weight", Q8_0, {kWidth, 2 * kHeads * kHeadSize});
  model.addMatrix("blk.1.attn_k.weight", Q8_0, {kWidth, kCacheHeads * kHeadSize});
  model.addMatrix("blk.1.attn_v.weight", Q8_0, {kWidth, kCacheHeads * kHeadSize});
  model.addVector("blk.1.attn_q_norm.weight", kHeadSize);
  model.addVector("blk.1.attn_k_norm.weight", kHeadSize);
  model.addMatrix("blk.1.attn_output.weight", Q8_0, {kHeads * kHeadSize, kWidth});
  return model;
}

/// Returns one layer of DeepSeek V4, with an indexer and with experts in 2-bit formats.
static RandomGguf deepSeek() {
  constexpr int kWidth = 256, kHeads = 4, kHeadSize = 512, kRank = 64, kGroups = 2, kRatio = 4;
  constexpr int kIndexHeads = 4, kIndexSize = 128, kExperts = 8, kStreams = 4;
  constexpr int kMixes = (2 + kStreams) * kStreams;
  RandomGguf model = startModel("deepseek4", 1, kWidth, 512);
  setHeads(model, kHeads, 1, kHeadSize, 64);
  model.set({{"attention.q_lora_rank", kRank},
             {"attention.output_lora_rank", kRank},
             {"attention.output_group_count", kGroups},
             {"attention.sliding_window", 128},
             {"attention.compress_ratios", std::vector{kRatio}},
             {"attention.compress_rope_freq_base", 160000.0F},
             {"attention.indexer.head_count", kIndexHeads},
             {"attention.indexer.key_length", kIndexSize},
             {"attention.indexer.top_k", 32},
             {"expert_count", kExperts},
             {"expert_used_count", 2},
             {"expert_shared_count", 1},
             {"expert_feed_forward_length", kWidth},
             {"expert_gating_func", 4},
             {"expert_weights_scale", 1.5F},
             {"expert_weights_norm", true},
             {"hash_layer_count", 0},
             {"swiglu_clamp_exp", std::vector{10.0F}},
             {"hyper_connection.count", kStreams},
             {"hyper_connection.sinkhorn_iterations", 20},
             {"hyper_connection.epsilon", 1e-6F}});
  auto addMix = [&](const std::string &prefix, int outputs, int scales) {
    model.addMatrix(prefix + "_fn.weight", F16, {kStreams * kWidth, outputs});
    model.addVector(prefix + "_base.weight", outputs, 0);
    model.addVector(prefix + "_scale.weight", scales);
  };
  auto addCompressor = [&](const std::string &prefix, int size) {
    model.addMatrix(prefix + "_compressor_kv.weight", F16, {kWidth, 2 * size});
    model.addMatrix(prefix + "_compressor_gate.weight", F16, {kWidth, 2 * size});
    model.addMatrix(prefix + "_compressor_ape.weight", F16, {2 * size, kRatio});
    model.addVector(prefix + "_compressor_norm.weight", size);
  };
  addMix("blk.0.hc_attn", kMixes, 3);
  addMix("blk.0.hc_ffn", kMixes, 3);
  addMix("output_hc", kStreams, 1);
  addCompressor("blk.0.attn", kHeadSize);
  addCompressor("blk.0.indexer", kIndexSize);

  model.addVector("blk.0.attn_norm.weight", kWidth);
  model.addMatrix("blk.0.attn_q_a.weight", Q8_0, {kWidth, kRank});
  model.addVector("blk.0.attn_q_a_norm.weight", kRank);
  model.addMatrix("blk.0.attn_q_b.weight", Q8_0, {kRank, kHeads * kHeadSize});
  model.addMatrix("blk.0.attn_kv.weight", Q8_0, {kWidth, kHeadSize});
  model.addVector("blk.0.attn_kv_a_norm.weight", kHeadSize);
  model.addVector("blk.0.attn_sinks.weight", kHeads);
  model.addMatrix("blk.0.attn_output_a.weight", Q8_0,
                  {kHeads * kHeadSize / kGroups, kGroups * kRank});
  model.addMatrix("blk.0.attn_output_b.weight", Q8_0, {kGroups * kRank, kWidth});
  model.addMatrix("blk.0.indexer.attn_q_b.weight", F16, {kRank, kIndexHeads * kIndexSize});
  model.addMatrix("blk.0.indexer.proj.weight", F16, {kWidth, kIndexHeads});

  model.addVector("blk.0.ffn_norm.weight", kWidth);
  model.addMatrix("blk.0.ffn_gate_inp.weight", F16, {kWidth, kExperts});
  model.addVector("blk.0.exp_probs_b.bias", kExperts, 0);
  for (std::string part : {"gate", "up", "down"}) {
    model.addMatrix("blk.0.ffn_" + part + "_exps.weight", part == "down" ? Q2_K : IQ2_XXS,
                    {kWidth, kWidth, kExperts});
    model.addMatrix("blk.0.ffn_" + part + "_shexp.weight", Q8_0, {kWidth, kWidth});
  }
  return model;
}

std::vector<SyntheticModel> syntheticModels() {
  return {{"llama", llama(), 512}, {"qwen", qwen(), 16}, {"deepseek", deepSeek(), 16}};
}

} // namespace ds4
