// The file of a library's weights; see docs/reference/weights.md. Both C and C++ read this header.
//
// It is a safetensors file whose header follows from the library alone, so loading it parses
// nothing. The weights come next, each padded with zeros to a multiple of 64 bytes, and then their
// checksum.

#ifndef PLEAT_BACKEND_SUPPORT_WEIGHTSFILE_H
#define PLEAT_BACKEND_SUPPORT_WEIGHTSFILE_H

#include <stdint.h> // NOLINT(modernize-deprecated-headers)

#ifdef __cplusplus
#include <cstdio>
namespace pleat::support {
#else
#include "Libc.h"
#endif

enum WeightsFileSize : uint16_t { kHeaderBytes = 512, kLineBytes = 64, kChecksumBytes = 8 };

/// With `isPrepared`, the file has what the program reads. Otherwise it has the parameters, in the
/// order in which the program asks for them.
static inline void formatHeader(char *header, uint64_t fingerprint, bool isPrepared, long bytes) {
  uint64_t length = kHeaderBytes - sizeof length;
  __builtin_memcpy(header, &length, sizeof length);
  int used = snprintf(header + sizeof length, length,
                      "{\"__metadata__\":{\"format\":\"pleat-weights\",\"version\":\"1\","
                      "\"library\":\"%016lx\"},"
                      "\"%s\":{\"dtype\":\"U8\",\"shape\":[%ld],\"data_offsets\":[0,%ld]},"
                      "\"checksum\":{\"dtype\":\"U64\",\"shape\":[],\"data_offsets\":[%ld,%ld]}}",
                      fingerprint, isPrepared ? "prepared" : "parameters", bytes, bytes, bytes,
                      bytes + kChecksumBytes);
  __builtin_memset(header + sizeof length + used, ' ', length - used);
}

/// Starts as zeros. It has a lane for each word of a line, so that it keeps up with memory.
struct Checksum {
  uint64_t lanes[kLineBytes / 8];
};

/// One to one in each operand, so no damage to a single word goes unnoticed.
static inline uint64_t mixWord(uint64_t state, uint64_t word) {
  uint64_t product = (state + word + 1) * 0x9e3779b97f4a7c15;
  return product << 29 | product >> 35;
}

/// `bytes` is a multiple of `kLineBytes`.
static inline void addToChecksum(struct Checksum *checksum, const char *data, int64_t bytes) {
  struct Checksum sum = *checksum;
  for (const char *end = data + bytes; data != end; data += kLineBytes) {
#pragma GCC unroll 8
    for (int lane = 0; lane < kLineBytes / 8; ++lane) {
      uint64_t word = 0;
      __builtin_memcpy(&word, data + 8 * lane, sizeof word);
      sum.lanes[lane] = mixWord(sum.lanes[lane], word);
    }
  }
  *checksum = sum;
}

static inline uint64_t finishChecksum(const struct Checksum *checksum) {
  uint64_t total = 0;
  for (int lane = 0; lane < kLineBytes / 8; ++lane) // NOLINT(modernize-loop-convert)
    total = mixWord(total, checksum->lanes[lane]);
  return total;
}

#ifdef __cplusplus
} // namespace pleat::support
#endif

#endif // PLEAT_BACKEND_SUPPORT_WEIGHTSFILE_H
