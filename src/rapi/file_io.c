// The entry point that saves a file atomically.
#include <errno.h>
#include <inttypes.h>

#include "common/checksum.h"
#include "common/fault_injection.h"
#include "platform/atomic_file.h"
#include "rapi/entry_points.h"
#include "rapi/model_io.h"

typedef struct {
  sb_atomic_file file;
  int error;  // the first errno value
} file_writer;

static void write_bytes(file_writer *writer, const void *bytes, size_t byte_count) {
  if (writer->error || byte_count == 0) return;
  if (fwrite(bytes, 1, byte_count, writer->file.stream) != byte_count) writer->error = errno;
}

static void write_serialized_bytes(R_outpstream_t stream, void *bytes, int byte_count) {
  write_bytes(stream->data, bytes, (size_t)byte_count);
}

static void write_serialized_char(R_outpstream_t stream, int character) {
  write_bytes(stream->data, &(char){(char)character}, 1);
}

// Streaming avoids a copy of the model in memory.
static void write_rds(file_writer *writer, SEXP object) {
  constexpr int RDS_VERSION = 3;
  struct R_outpstream_st stream;
  R_InitOutPStream(&stream, writer, R_pstream_xdr_format, RDS_VERSION, write_serialized_char,
                   write_serialized_bytes, nullptr, R_NilValue);
  R_Serialize(object, &stream);
}

static void close_file(void *file) { sb_atomic_file_close(file); }

SEXP ffi_write_file(sb_call *call) {
  // A checksum of the name fits in a directory entry however long the name is.
  const char *name = sb_get_path(call->args, "name");
  char prefix[32];
  (void)snprintf(prefix, sizeof prefix, ".steadyboost-%016" PRIx64,
                 sb_checksum(0, name, (int64_t)strlen(name)));
  file_writer *writer = SB_ZEROS(&call->ctx, file_writer, 1);
  if (!writer) return R_NilValue;
  sb_atomic_file *file = &writer->file;
  file->path = sb_get_path(call->args, "path");
  file->directory = sb_get_path(call->args, "directory");
  file->temporary_prefix = prefix;
  call->cleanup = close_file;
  call->cleanup_data = file;
  writer->error = sb_atomic_file_open(file);
  SEXP content = sb_get_field(call->args, "content");
  if (TYPEOF(content) == RAWSXP) {
    write_bytes(writer, RAW(content), (size_t)XLENGTH(content));
  } else if (Rf_inherits(content, "ubjson_document")) {
    sb_ubjson_writer encoded = sb_encode_ubjson_document(&call->ctx, content);
    if (call->ctx.status != SB_OK) return R_NilValue;
    write_bytes(writer, encoded.bytes, (size_t)encoded.size);
  } else if (!writer->error) {
    write_rds(writer, content);
  }
  if (!writer->error && sb_should_inject_fault(SB_FAULT_WRITE)) writer->error = ENOSPC;
  if (!writer->error) writer->error = sb_atomic_file_commit(file);
  if (writer->error) {
    (void)sb_fail(&call->ctx, SB_ERROR_IO, "Could not save to \"%.400s\": %s.", file->path,
                  strerror(writer->error));
  }
  return R_NilValue;
}
