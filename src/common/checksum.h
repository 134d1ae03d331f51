// A non-cryptographic checksum that detects accidental changes to pages, batches and models.
#pragma once

#include <stdint.h>

// `seed` is 0, or the checksum of the preceding data.
uint64_t sb_checksum(uint64_t seed, const void *memory, int64_t bytes);
