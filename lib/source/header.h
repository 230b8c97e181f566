/* Reading the npy or IDX header at the start of a stream. */
#ifndef SMD_SOURCE_HEADER_H
#define SMD_SOURCE_HEADER_H

#include "source/array.h"
#include "source/stream.h"

/* Tells the two apart by content. For any other content, the error says what it seems to be. */
shmds_status_t smd_array_read_header(smd_stream_t *stream, smd_array_t *array);

#endif
