// y = softmax(scale * q k^T + bias) v over the keys that each query sees, in f64. With a cache, the keys and
// values are its first `past` and then those of k and v, which join them there.
#include "../common/device/reference.cuh"

struct AttentionShape {
  reference::Index batch, length, key_length, heads, kv_heads, packed, causal, cache;
  reference::Index bias_period, bias_item_stride, bias_head_stride, bias_query_stride, bias_key_stride;
  double scale;
};

template <class In, int HeadSize>
__global__ void attention_reference(AttentionShape s,
                                    const In* q,  // [batch, length, heads, HeadSize]
                                    const In* k,  // [batch, key_length, kv_heads, HeadSize]
                                    const In* v,  // Like k. If they are packed, all three are qkv.
                                    const unsigned char* mask,  // [batch, key_length or cache], or null
                                    const In* bias,             // Or null
                                    const int* past,            // [batch], or null without a cache
                                    In* k_cache, In* v_cache,   // [batch, kv_heads, cache, HeadSize]
                                    float* y) {                 // [batch, length, heads, HeadSize]
  using namespace reference;
  const Index all_heads = s.heads + 2 * s.kv_heads;
  const Index q_heads = s.packed ? all_heads : s.heads, k_heads = s.packed ? all_heads : s.kv_heads;
  const Index first_k_head = s.packed ? s.heads : 0, first_v_head = s.packed ? s.heads + s.kv_heads : 0;

  for (Index task = thread_index(); task < s.batch * s.heads * s.length; task += thread_count()) {
    const Index query = task % s.length, head = task / s.length % s.heads, item = task / s.length / s.heads;
    const Index kv_head = head / (s.heads / s.kv_heads);
    Index earlier = past && past[item] > 0 ? past[item] : 0;
    if (past && earlier > s.cache - s.length) earlier = s.cache - s.length;
    const auto in_cache = [&](Index key) {
      return ((item * s.kv_heads + kv_head) * s.cache + key) * HeadSize;
    };
    const auto row_of = [&](Index key, const In* cached, const In* fresh, Index first_head) {
      if (key < earlier) return cached + in_cache(key);
      return fresh + ((item * s.key_length + key - earlier) * k_heads + first_head + kv_head) * HeadSize;
    };
    const auto key_at = [&](Index key) { return row_of(key, k_cache, k, first_k_head); };
    const auto value_at = [&](Index key) { return row_of(key, v_cache, v, first_v_head); };
    const Index keys = earlier + s.key_length;
    const Index bias_row = (s.bias_period > 0 ? item % s.bias_period : item) * s.bias_item_stride +
                           head * s.bias_head_stride + query * s.bias_query_stride;
    double own[HeadSize], sums[HeadSize] = {};
    for (int i = 0; i < HeadSize; ++i)
      own[i] = widen(q[((item * s.length + query) * q_heads + head) * HeadSize + i]);

    const auto for_each_score = [&](auto visit) {
      for (Index key = 0; key < keys; ++key) {
        if (s.causal && key > query + keys - s.length) continue;
        if (mask && mask[item * (past ? s.cache : keys) + key] == 0) continue;
        double product = 0;
        for (int i = 0; i < HeadSize; ++i) product += own[i] * widen(key_at(key)[i]);
        visit(key, s.scale * product + (bias ? widen(bias[bias_row + key * s.bias_key_stride]) : 0.0));
      }
    };
    double largest = -1e300, total = 0;
    for_each_score([&](Index /*key*/, double score) { largest = fmax(largest, score); });
    for_each_score([&](Index key, double score) {
      const double weight = exp(score - largest);
      total += weight;
      for (int i = 0; i < HeadSize; ++i) sums[i] += weight * widen(value_at(key)[i]);
    });
    for (int i = 0; i < HeadSize; ++i)
      y[((item * s.length + query) * s.heads + head) * HeadSize + i] =
          total == 0 ? 0 : static_cast<float>(sums[i] / total);
    for (int i = 0; past && head % (s.heads / s.kv_heads) == 0 && i < HeadSize; ++i) {
      k_cache[in_cache(earlier + query) + i] = key_at(earlier + query)[i];
      v_cache[in_cache(earlier + query) + i] = value_at(earlier + query)[i];
    }
  }
}
