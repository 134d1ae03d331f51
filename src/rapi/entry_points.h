// The entry points that R calls. init.c registers them with R.
#pragma once

#include "rapi/sexp_convert.h"

// By source file. X(name, argument count, parameters) is called directly. CALL(name) takes one
// named list from R, and is the body of an sb_run_call().
#define SB_ENTRY_POINTS(X, CALL)                                 \
  /* dataset.c */                                                \
  CALL(ffi_sketch_columns)                                       \
  CALL(ffi_get_binned_bytes)                                     \
  CALL(ffi_bin_columns)                                          \
  X(ffi_close_file, 1, (SEXP storage))                           \
  CALL(ffi_compute_checksum)                                     \
  X(ffi_integer64_to_double, 1, (SEXP x))                        \
  X(ffi_find_run_starts, 1, (SEXP x))                            \
  X(ffi_match_sorted, 3, (SEXP labels, SEXP levels, SEXP order)) \
  X(ffi_new_dmatrix, 1, (SEXP state))                            \
  X(ffi_get_dmatrix_state, 1, (SEXP dmatrix))                    \
  X(ffi_get_dmatrix_cache, 2, (SEXP dmatrix, SEXP new_cache))    \
  /* row_hash.c */                                               \
  CALL(ffi_hash_rows)                                            \
  CALL(ffi_find_range)                                           \
  /* train_args.c */                                             \
  CALL(ffi_plan_memory)                                          \
  CALL(ffi_estimate_time)                                        \
  /* train.c */                                                  \
  CALL(ffi_train)                                                \
  X(ffi_get_current_fits, 1, (SEXP round_state))                 \
  X(ffi_draw_fold_keys, 2, (SEXP seed, SEXP n))                  \
  /* predict.c */                                                \
  CALL(ffi_predict)                                              \
  CALL(ffi_open_margin_file)                                     \
  CALL(ffi_predict_to_file)                                      \
  /* linear.c */                                                 \
  CALL(ffi_predict_linear)                                       \
  /* model_io.c */                                               \
  CALL(ffi_read_ubjson)                                          \
  CALL(ffi_view_document)                                        \
  CALL(ffi_normalize_json)                                       \
  X(ffi_round_float32, 1, (SEXP x))                              \
  /* ubjson_encoder.c */                                         \
  CALL(ffi_write_ubjson)                                         \
  /* xgboost_trees.c */                                          \
  CALL(ffi_concat_tree_arrays)                                   \
  CALL(ffi_scan_import)                                          \
  CALL(ffi_import_trees)                                         \
  CALL(ffi_scan_export)                                          \
  /* file_io.c */                                                \
  CALL(ffi_write_file)                                           \
  /* explain.c */                                                \
  CALL(ffi_plan_explanation)                                     \
  CALL(ffi_explain)                                              \
  /* mpi.c */                                                    \
  X(ffi_mpi_is_built, 0, ())                                     \
  X(ffi_mpi_init, 0, ())                                         \
  X(ffi_mpi_finalize, 0, ())                                     \
  X(ffi_mpi_sync_error, 1, (SEXP failed))                        \
  CALL(ffi_mpi_allgather)                                        \
  /* system_info.c */                                            \
  X(ffi_count_cores, 0, ())                                      \
  X(ffi_get_free_bytes, 0, ())                                   \
  X(ffi_is_memory_filesystem, 1, (SEXP directory))               \
  X(ffi_get_memory_usage, 0, ())                                 \
  X(ffi_list_cuda_devices, 0, ())                                \
  X(ffi_get_cuda_usage, 0, ())                                   \
  /* tables.c */                                                 \
  X(ffi_get_loss_table, 0, ())                                   \
  X(ffi_get_metric_table, 0, ())                                 \
  /* test_hooks.c */                                             \
  X(ffi_set_fault, 2, (SEXP kind, SEXP n))                       \
  X(ffi_get_cgroup_limits, 1, (SEXP root))                       \
  X(ffi_emulate_gpu, 1, (SEXP list))

#define SB_DECLARE_ENTRY_POINT(name, n_args, parameters) SEXP name parameters;
#define SB_DECLARE_CALL(name) SEXP name(sb_call *call);
SB_ENTRY_POINTS(SB_DECLARE_ENTRY_POINT, SB_DECLARE_CALL)
