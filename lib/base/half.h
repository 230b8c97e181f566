/* The two 16-bit floating-point types, without help from the CPU. Narrowing rounds to nearest,
 * ties to even. A NaN stays one, quiet, with its sign and the top of its payload, as on x86. */
#ifndef SMD_BASE_HALF_H
#define SMD_BASE_HALF_H

#include <stdint.h>
#include <string.h>

static inline uint32_t smd_float_bits(float value)
{
    uint32_t bits;

    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float smd_bits_float(uint32_t bits)
{
    float value;

    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Drops the low `shift` bits. A carry out of the fraction rightly raises the exponent. */
static inline uint32_t smd_round_off(uint32_t bits, unsigned shift)
{
    return (bits + (1U << (shift - 1)) - 1 + (bits >> shift & 1)) >> shift;
}

static inline float smd_from_bfloat16(uint16_t half)
{
    return smd_bits_float((uint32_t)half << 16);
}

static inline uint16_t smd_to_bfloat16(float value)
{
    uint32_t bits = smd_float_bits(value);

    if ((bits & 0x7fffffff) > 0x7f800000)
        return (uint16_t)(bits >> 16 | 0x40);
    return (uint16_t)smd_round_off(bits, 16);
}

/* The exponents' biases are 15 and 127, and the fractions have 10 and 23 bits. */
static inline float smd_from_float16(uint16_t half)
{
    uint32_t sign = (uint32_t)(half & 0x8000) << 16, rest = half & 0x7fff;

    if (rest >= 0x7c00) /* infinity or NaN */
        return smd_bits_float(sign | 0x7f800000 | rest << 13);
    if (rest < 0x0400) /* zero or subnormal */
        return smd_bits_float(sign | smd_float_bits((float)rest * 0x1p-24F));
    return smd_bits_float(sign | (rest + (112U << 10)) << 13);
}

static inline uint16_t smd_to_float16(float value)
{
    uint32_t bits = smd_float_bits(value);
    uint32_t sign = bits >> 16 & 0x8000, rest = bits & 0x7fffffff, exponent = rest >> 23;

    if (rest > 0x7f800000)
        return (uint16_t)(sign | 0x7e00 | (rest >> 13 & 0x3ff));
    if (exponent >= 127 + 16)
        return (uint16_t)(sign | 0x7c00);
    if (exponent >= 127 - 14)
        return (uint16_t)(sign | smd_round_off(rest - (112U << 23), 13));
    if (exponent >= 127 - 25) /* subnormal: in units of 2^-24 */
        return (uint16_t)(sign | smd_round_off((rest & 0x7fffff) | 0x800000, 126 - exponent));
    return (uint16_t)sign;
}

#endif
