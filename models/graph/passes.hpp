#pragma once

#include "models/graph/graph.hpp"

namespace tilesmith::importing::graph {

struct Choices {
  /// Of the convolutions. Empty for nchw in f32, and nhwc in the types that tensor cores take.
  std::string layout;
  bool uses_tf32 = false;
  bool fuses_pools = true, fuses_mlps = true, fuses_blocks = true;
  bool keeps_linears_exact = false;
};

/// Runs the passes below, after which each operation is one step of a network.
void lower(Graph& graph, const Choices& choices);

/// Has each attention on the concat of an input and new keys and values add those to that input in place.
/// Throws an InputError if anything else needs the tokens in the cache.
void use_caches(Graph& graph);

/// Turns each layer norm or RMS norm that is written out, as means and arithmetic, into one operation.
void find_norms(Graph& graph);

/// Moves a padding of zeros into the convolution or the average pool after it.
void fold_padding(Graph& graph);

/// Turns a sum of convolutions of one tensor, as in RepVGG, into one convolution.
void merge_branches(Graph& graph);

/// Gives each tensor its place in memory. Views become the strides of their readers, and a copy is added only
/// where a reader needs its input dense.
void choose_layouts(Graph& graph, const Choices& choices);

/// Folds constant scales and shifts of the channels, such as a batch norm, into the weights before them.
void fold_scales(Graph& graph);

/// Makes pointwise operations the epilogues of the layers before them.
void fuse_epilogues(Graph& graph);

/// Makes a max pool part of the convolution before it.
void fuse_pools(Graph& graph);

/// Keeps one of each set of equal pointwise operations, such as the masks of a transformer's layers.
void share_duplicates(Graph& graph);

/// Computes an attention's queries, keys and values with one linear layer, and rotates them with one
/// operation.
void pack_projections(Graph& graph);

/// Turns a chain of copies that strides cannot join, such as a roll and a cut into windows, into one gather.
void join_moves(Graph& graph);

/// Has linear layers and norms compute only the rows that are read, such as a class token's.
void drop_rows(Graph& graph);

/// Joins each chain of pointwise operations and copies into one.
void merge_pointwise(Graph& graph);

/// Joins small linear layers that have one row for each item, as in a squeeze-and-excite, into an MLP.
void fuse_mlps(Graph& graph);

/// Has a convolution write its channels first, where a copy would put them there.
void absorb_transposes(Graph& graph);

}  // namespace tilesmith::importing::graph
