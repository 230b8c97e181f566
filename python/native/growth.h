/* What the hook in numpy's allocator shares with the record of a watch's peak. */
#ifndef SMD_NATIVE_GROWTH_H
#define SMD_NATIVE_GROWTH_H

#include "native.h"

enum {
    SMD_LARGE = 128 << 10 /* bytes; the hook ignores smaller arrays */
};

/* The items of a large array's record, which is a list. */
enum {
    SMD_BLOCK_SIZE,
    SMD_BLOCK_STACK,
    SMD_BLOCK_IS_RESIDENT /* all of it has been seen in memory */
};

/* The items of a running watch's entry, which is a tuple. */
enum {
    SMD_WATCH_HANDLE,
    SMD_WATCH_ORIGINS, /* {(address, kind, dtype): stack} of the copies in freed arrays */
    SMD_WATCH_PEAK     /* [growth, arrays] at the last noted peak, and the growth for the next */
};

/* A new list of (address, record), which stays as it is when arrays are freed. */
PyObject *smd_list_blocks(void);

/* [(code, line), ...], innermost first; empty for NULL. It keeps no frame, which would keep that
 * frame's arrays. */
PyObject *smd_stack_from(PyObject *frame);

/* Lists the living arrays in the entry, if this peak is clearly above the one that it has.
 * Returns -1 with an exception set if it cannot. */
int smd_note_peak(PyObject *entry, uint64_t peak_bytes);

#endif
