// Loads and stores of big-endian numbers, at any alignment. Indices count numbers, not bytes.
#pragma once

#include "math/scalar.h"

// The compiler reduces each loop to one access and a byte swap, if `width` is a constant.
SB_MATH uint64_t sb_load_be(const uint8_t *data, int width, int64_t index) {
  const uint8_t *from = data + width * index;
  uint64_t bits = 0;
#pragma GCC unroll 8
  for (int b = 0; b < width; b++) bits = bits << 8 | from[b];
  return bits;
}

SB_MATH void sb_store_be(uint8_t *data, int width, int64_t index, uint64_t bits) {
  uint8_t *to = data + width * index;
#pragma GCC unroll 8
  for (int b = 0; b < width; b++) to[b] = (uint8_t)(bits >> 8 * (width - 1 - b));
}

SB_MATH int32_t sb_load_be_int32(const uint8_t *data, int64_t index) {
  return (int32_t)sb_load_be(data, 4, index);
}

SB_MATH float sb_load_be_float(const uint8_t *data, int64_t index) {
  uint32_t bits = (uint32_t)sb_load_be(data, 4, index);
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

SB_MATH void sb_store_be_int32(uint8_t *data, int64_t index, int32_t value) {
  sb_store_be(data, 4, index, (uint32_t)value);
}

SB_MATH void sb_store_be_float(uint8_t *data, int64_t index, float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  sb_store_be(data, 4, index, bits);
}
