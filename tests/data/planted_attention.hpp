#pragma once

enum class AttentionFault {
  none,
  masks_like_first_item,
  wants_mask_of_one,
  sees_next_key,
  aligns_top_left,
  drops_key_block,
  drops_one_key,
  counts_padding,
  skips_maximum,
  maximum_from_zero,
  divides_by_zero,
  ignores_period,
  interleaves_groups,
};
