#include "source/source.h"

const smd_source_format_t *const smd_source_formats[] = {
    &smd_raw_format, /* first, since a dtype makes any file a raw one */
    &smd_npz_format,
    &smd_hdf5_format,
    &smd_array_file_format, /* last, since it takes every file, to say why it cannot be read */
    NULL,
};
