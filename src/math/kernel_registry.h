// The array kernels, each of which runs on both devices once it is listed here with its argument
// type. A block kernel takes (args, first, n <= SB_BLOCK), a range kernel (args, first, last), and
// an item kernel (args, index). Items must be independent: they run in any order.
#pragma once

#include "math/cox.h"
#include "math/quantile_leaf.h"
#include "math/ranking_metric.h"

#define SB_BLOCK_KERNELS(X)            \
  X(sb_transform_rows, sb_metric_args) \
  X(sb_evaluate_rows, sb_metric_args)  \
  X(sb_calc_cox_hazards, sb_cox_args)  \
  X(sb_calc_cox_terms, sb_cox_args)    \
  X(sb_init_documents, sb_rank_args)

#define SB_RANGE_KERNELS(X) \
  X(sb_calc_top_lambdas, sb_rank_args) X(sb_calc_sampled_lambdas, sb_rank_args)

#define SB_ITEM_KERNELS(X)                  \
  X(sb_sum_chunk, sb_scan_args)             \
  X(sb_scan_chunk, sb_scan_args)            \
  X(sb_store_label_key, sb_label_sort_args) \
  X(sb_find_tie, sb_label_sort_args)        \
  X(sb_store_class_weights, sb_curve_args)  \
  X(sb_calc_curve_term, sb_curve_args)      \
  X(sb_calc_cox_increments, sb_cox_args)    \
  X(sb_calc_cox_gpair, sb_cox_args)         \
  X(sb_store_residual, sb_quantile_args)    \
  X(sb_store_weight, sb_quantile_args)      \
  X(sb_select_quantile, sb_quantile_args)   \
  X(sb_calc_query_scale, sb_rank_args)      \
  X(sb_calc_map_terms, sb_rank_args)        \
  X(sb_add_document_costs, sb_rank_args)    \
  X(sb_calc_query_factor, sb_rank_args)     \
  X(sb_store_rank_gpair, sb_rank_args)      \
  X(sb_evaluate_query, sb_query_args)

#define SB_KERNELS(X) SB_BLOCK_KERNELS(X) SB_RANGE_KERNELS(X) SB_ITEM_KERNELS(X)
#define SB_KERNEL_ID(kernel, type) kernel##_id,
typedef enum { SB_KERNELS(SB_KERNEL_ID) SB_KERNEL_COUNT } sb_kernel;
