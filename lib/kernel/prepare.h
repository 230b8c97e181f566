/* Preparing runs for a learner in one pass: choosing features, converting with operands that vary,
 * and standing in for what is missing. */
#ifndef SMD_KERNEL_PREPARE_H
#define SMD_KERNEL_PREPARE_H

#include "kernel/operand.h"
#include "kernel/pick.h"

enum {
    SMD_SCALE,
    SMD_OFFSET,
    SMD_NAN,
    SMD_FILL,
    SMD_OPERAND_COUNT
};

typedef struct {
    enum {
        SMD_KEEP,    /* the stored bytes; the one operand is the fill, of the result's type */
        SMD_CAST,    /* to another integer type; likewise */
        SMD_COMPUTE, /* with the operands of an smd_strip_t */
    } kind;
    shmds_type_t from, to;
    size_t from_size, to_size;
    smd_features_t features;
    smd_operand_t operands[SMD_OPERAND_COUNT];
} smd_preparation_t;

/* An integer that does not fit the result's type. */
typedef struct {
    size_t position; /* counted from `runs->out` */
    uint64_t value;  /* as smd_integer_at() gives it */
} smd_misfit_t;

/* Every run must be in range. `runs->out` is element `first` of the result, and `mask` has a byte
 * for each element from there on, if there is a fill. One run that needs only its fill may be
 * prepared in place. False after a misfit. */
bool smd_prepare(const smd_runs_t *runs, const smd_preparation_t *how, uint64_t first,
                 const uint8_t *mask, smd_misfit_t *misfit);

#endif
