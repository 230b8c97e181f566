/* What the tests of the kernels share. */
#ifndef TESTS_KERNEL_KERNELS_H
#define TESTS_KERNEL_KERNELS_H

#include "kernel/kernel.h"
#include "support/support.h"

extern const smd_kernel_t kernel_avx512_emulated;

/* As smd_kernel(), with the emulated one wherever it can run. */
static inline const smd_kernel_t *kernel_at(size_t rank)
{
#ifdef __x86_64__
    if (smd_kernel(1) != NULL)
        return rank == 0 ? &kernel_avx512_emulated : smd_kernel(rank - 1);
#endif
    return smd_kernel(rank);
}

static inline void randomize(uint8_t *bytes, size_t size, uint64_t *seed)
{
    for (size_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)next_random(seed);
}

#endif
