# Output paths, and atomic writes to them. See src/platform/atomic_file.h.

check_path <- function(path) {
  if (!is_string(path) || !nzchar(path)) {
    abort("param", "`path` must be one file name, not {format_values(path)}.")
  }
}

# The absolute path, so that it stays valid if the working directory changes. If it is a symbolic
# link, the link's name is kept, since it selects the format.
resolve_output_path <- function(path) {
  check_path(path)
  target <- resolve_symbolic_links(path)
  if (dir.exists(target) || !dir.exists(dirname(target)) || file.access(dirname(target), 2) != 0) {
    abort(
      "io", "{format_values(path)} must name a file in a writable directory.",
      if (target != path.expand(path)) "It resolves to {format_values(target)}."
    )
  }
  file.path(normalizePath(dirname(path)), basename(path))
}

# Linux's limit.
max_symbolic_links <- 40

# normalizePath() alone would not follow a dangling link.
resolve_symbolic_links <- function(path) {
  target <- path.expand(path)
  for (depth in 0:max_symbolic_links) {
    if (file.exists(target)) {
      return(normalizePath(target))
    }
    link <- Sys.readlink(target)
    if (link %in% c("", NA)) {
      return(target)
    }
    target <- if (startsWith(link, "/")) link else file.path(dirname(target), link)
  }
  abort("io", "{format_values(path)} has too many levels of symbolic links.")
}

# A raw vector is written unchanged, an "ubjson_document" from encode_document() as UBJSON, and any
# other `content` as uncompressed RDS.
write_file_atomically <- function(content, path) {
  target <- resolve_symbolic_links(path)
  stop_on_failure(.Call(ffi_write_file, list(
    run = new_run_config(1), content = content, path = target, directory = dirname(target),
    name = basename(target)
  )))
}
