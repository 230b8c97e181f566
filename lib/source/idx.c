/* The header of an IDX file, the format of MNIST: two zeros, a type, the number of dimensions,
 * and each extent in 32 bits. Everything is big-endian. */
#include "source/idx.h"

#include "base/checked.h"
#include "base/error.h"

static const char *const types[] = {[0x08] = "uint8", [0x09] = "int8",    [0x0b] = "int16",
                                    [0x0c] = "int32", [0x0d] = "float32", [0x0e] = "float64"};

size_t smd_idx_header_size(const uint8_t *bytes, size_t size)
{
    if (size < SMD_IDX_PREFIX_SIZE || bytes[0] != 0 || bytes[1] != 0 ||
        bytes[2] >= SMD_COUNT(types) || types[bytes[2]] == NULL || bytes[3] > SHMDS_MAX_DIMS + 1)
        return 0;
    return SMD_IDX_PREFIX_SIZE + 4 * (size_t)bytes[3];
}

shmds_status_t smd_idx_parse(const uint8_t *bytes, size_t size, smd_array_t *array)
{
    size_t header_size = smd_idx_header_size(bytes, size);

    if (header_size == 0 || size < header_size)
        return smd_fail(SHMDS_E_FORMAT, "its IDX header is truncated or damaged; copy it again");
    array->ndim = bytes[3];
    for (size_t i = 0; i < 4 * array->ndim; i++)
        array->shape[i / 4] = array->shape[i / 4] << 8 | bytes[SMD_IDX_PREFIX_SIZE + i];
    array->start = header_size;
    array->ends_file = true;
    SMD_TRY(smd_array_add_field(array, NULL, types[bytes[2]], true));
    return smd_array_finish(array);
}
