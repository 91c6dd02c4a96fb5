// Attention as the fast kernels compute it, with a running maximum and rounded weights, and with a fault of
// choice. It follows plugins/attention/reference.cu, whose arguments it takes.
#include "planted_attention.hpp"

template <class In, int HeadSize>
__global__ void planted_attention(AttentionShape s, const In* q, const In* k, const In* v,
                                  const unsigned char* mask, const In* bias, const int* /*past*/,
                                  In* /*k_cache*/, In* /*v_cache*/, In* y, int planted) {
  using reference::Index;
  using enum AttentionFault;
  const auto fault = static_cast<AttentionFault>(planted);
  const Index q_pitch = (s.heads + (s.packed ? 2 * s.kv_heads : 0)) * HeadSize;
  const Index k_pitch = s.packed ? q_pitch : s.kv_heads * HeadSize;
  if (s.packed) k += s.heads * HeadSize, v += (s.heads + s.kv_heads) * HeadSize;

  for (Index row = reference::thread_index(); row < s.batch * s.length * s.heads;
       row += reference::thread_count()) {
    const Index head = row % s.heads, token = row / s.heads % s.length, item = row / s.heads / s.length;
    const Index kv_head = fault == interleaves_groups ? head % s.kv_heads : head * s.kv_heads / s.heads;
    const Index bias_item = s.bias_period == 0 ? item : fault == ignores_period ? 0 : item % s.bias_period;
    const Index last_key = !s.causal ? s.key_length
                           : fault == aligns_top_left
                               ? token
                               : token + s.key_length - s.length + (fault == sees_next_key ? 1 : 0);
    float largest = fault == skips_maximum || fault == maximum_from_zero ? 0 : -3e38F, total = 0,
          sums[HeadSize] = {};
    const auto add_key = [&](float score, const In* value) {
      const float now = fault == skips_maximum ? 0 : fmaxf(largest, score);
      const float decay = expf(largest - now), weight = expf(score - now);
      largest = now;
      total = total * decay + weight;
      for (int i = 0; i < HeadSize; ++i)
        sums[i] =
            sums[i] * decay + (value ? static_cast<float>(In(weight)) * static_cast<float>(value[i]) : 0);
    };

    for (Index key = 0; key < s.key_length && key <= last_key; ++key) {
      const unsigned shown =
          mask ? mask[(fault == masks_like_first_item ? 0 : item) * s.key_length + key] : 1;
      if (fault == wants_mask_of_one ? shown != 1 : shown == 0) continue;
      if ((fault == drops_key_block && key / 16 == 2) || (fault == drops_one_key && key == 37)) continue;
      const Index at = (item * s.key_length + key) * k_pitch + kv_head * HeadSize;
      float score = 0;
      for (int i = 0; i < HeadSize; ++i)
        score += static_cast<float>(q[row / s.heads * q_pitch + head * HeadSize + i]) *
                 static_cast<float>(k[at + i]);
      score *= static_cast<float>(s.scale);
      if (bias) {
        score += static_cast<float>(bias[bias_item * s.bias_item_stride + head * s.bias_head_stride +
                                         token * s.bias_query_stride + key * s.bias_key_stride]);
      }
      add_key(score, v + at);
    }
    if (fault == counts_padding) add_key(0, nullptr);
    for (int i = 0; i < HeadSize; ++i)
      y[row * HeadSize + i] = In(total == 0 && fault != divides_by_zero ? 0 : sums[i] / total);
  }
}
