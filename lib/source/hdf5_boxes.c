/* libhdf5 decodes on one thread. So the usual filters, shuffle and deflate, are undone here,
 * outside its lock and on several threads. */
#include "source/hdf5_boxes.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/parallel.h"
#include "base/thread.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

enum {
    MAX_THREADS = 8,
    MAX_BUFFERS = 256 << 20, /* bytes, on all threads together */
    STEP_SIZE = 1 << 20,
    MAX_CHUNKS_IN_A_BOX = 1024 /* libhdf5 takes some KiB for each */
};

typedef struct {
    const smd_hdf5_dataset_t *dataset;
    shmds_range_t rows;
    smd_hdf5_take_fn take;
    void *context;
    smd_read_progress_t *progress;

    uint64_t extent[SHMDS_MAX_DIMS]; /* of a whole box */
    uint64_t boxes[SHMDS_MAX_DIMS];  /* along each axis; along the first, those with the rows */
    uint64_t box_size, buffer_size;
    _Atomic uint64_t uncounted; /* bytes that were read but not yet added to the progress */
} job_t;

/* Gives the box with this number, and the part of it that is wanted. */
static void find_box(const job_t *job, uint64_t index, smd_hdf5_box_t *whole, smd_hdf5_box_t *part)
{
    for (size_t i = job->dataset->ndim; i-- > 0; index /= job->boxes[i]) {
        uint64_t low = i == 0 ? job->rows.first : 0;
        uint64_t high = i == 0 ? low + job->rows.count : job->dataset->shape[i];

        whole->extent[i] = job->extent[i];
        whole->origin[i] = (low / job->extent[i] + index % job->boxes[i]) * job->extent[i];
        part->origin[i] = smd_max(whole->origin[i], low);
        part->extent[i] = smd_min(whole->origin[i] + job->extent[i], high) - part->origin[i];
    }
}

static uint64_t item_count(const job_t *job, const smd_hdf5_box_t *box)
{
    uint64_t count = 1;

    for (size_t i = 0; i < job->dataset->ndim; i++)
        count *= box->extent[i];
    return count;
}

/* Hands over `part` of the items of `held`, in runs that are adjacent there and in the dataset. */
static shmds_status_t hand_over(const job_t *job, const uint8_t *items, const smd_hdf5_box_t *held,
                                const smd_hdf5_box_t *part)
{
    const smd_hdf5_dataset_t *dataset = job->dataset;
    size_t outer = dataset->ndim - 1; /* the axes that a run does not cover */
    uint64_t run = part->extent[outer], at[SHMDS_MAX_DIMS] = {0};

    while (outer > 0 && held->extent[outer] == dataset->shape[outer])
        run *= part->extent[--outer];
    for (uint64_t runs = item_count(job, part) / run; runs > 0; runs--) {
        uint64_t from = 0, to = 0;

        for (size_t i = 0; i < dataset->ndim; i++) {
            uint64_t index = part->origin[i] + at[i];

            from = from * held->extent[i] + index - held->origin[i];
            to = to * dataset->shape[i] + index - (i == 0 ? job->rows.first : 0);
        }
        SMD_TRY(job->take(job->context, items + from * dataset->item_size, run, to));
        for (size_t i = outer; i-- > 0 && ++at[i] == part->extent[i];)
            at[i] = 0;
    }
    return SHMDS_OK;
}

static shmds_status_t decode_with_libhdf5(const job_t *job, const smd_hdf5_box_t *part,
                                          uint8_t *items)
{
    shmds_status_t status = smd_hdf5_lock()->read_box(job->dataset, part, items);

    smd_hdf5_unlock();
    SMD_TRY(status);
    status = hand_over(job, items, part, part);
    if (job->dataset->has_pointers) {
        smd_hdf5_lock()->free_strings(job->dataset, item_count(job, part), items);
        smd_hdf5_unlock();
    }
    return status;
}

/* A shuffled chunk has the first byte of every item, then every second byte, and so on. */
static inline void unshuffle_items(uint8_t *restrict to, const uint8_t *restrict from, size_t count,
                                   size_t size)
{
    enum {
        BLOCK = 16 /* a fixed length lets the compiler use vectors */
    };
    size_t i = 0;

    for (; i + BLOCK <= count; i += BLOCK)
        for (size_t item = i; item < i + BLOCK; item++)
#pragma GCC unroll 8
            for (size_t byte = 0; byte < size; byte++)
                to[item * size + byte] = from[byte * count + item];
    for (; i < count; i++)
        for (size_t byte = 0; byte < size; byte++)
            to[i * size + byte] = from[byte * count + i];
}

static void unshuffle(uint8_t *restrict to, const uint8_t *restrict from, size_t count, size_t size)
{
    if (size == 2)
        unshuffle_items(to, from, count, 2);
    else if (size == 4)
        unshuffle_items(to, from, count, 4);
    else if (size == 8)
        unshuffle_items(to, from, count, 8);
    else
        unshuffle_items(to, from, count, size);
}

static shmds_status_t decode_chunk(const job_t *job, const smd_hdf5_box_t *whole,
                                   const smd_hdf5_box_t *part, uint8_t *buffers)
{
    const smd_hdf5_dataset_t *dataset = job->dataset;
    uint8_t *stored = buffers, *inflated = buffers + job->buffer_size;
    uLongf inflated_size = job->box_size;
    uint32_t skipped = 0;
    size_t size;

    shmds_status_t status = smd_hdf5_lock()->read_chunk(dataset, whole->origin, stored,
                                                        job->buffer_size, &size, &skipped);
    smd_hdf5_unlock();
    SMD_TRY(status);
    if (size == 0 || skipped != 0)
        return decode_with_libhdf5(job, part, buffers);

    int result = uncompress(inflated, &inflated_size, stored, size);
    if (result == Z_MEM_ERROR)
        return smd_fail_memory("unpacking a chunk");
    if (result != Z_OK || inflated_size != job->box_size)
        return smd_fail(SHMDS_E_FORMAT, "a compressed chunk is damaged; copy the file again");
    if (!dataset->is_shuffled)
        return hand_over(job, inflated, whole, part);
    unshuffle(stored, inflated, job->box_size / dataset->item_size, dataset->item_size);
    return hand_over(job, stored, whole, part);
}

static shmds_status_t decode_boxes(const void *context, uint64_t first, size_t count,
                                   const shmds_progress_t *progress)
{
    job_t *job = (job_t *)context;
    uint8_t *buffers = malloc(2 * job->buffer_size);
    shmds_status_t status = buffers != NULL ? SHMDS_OK : smd_fail_memory("a chunk");
    smd_hdf5_box_t whole = {0}, part = {0};

    (void)progress;
    for (size_t i = 0; i < count && status == SHMDS_OK; i++) {
        find_box(job, first + i, &whole, &part);
        status = job->dataset->is_deflated ? decode_chunk(job, &whole, &part, buffers)
                                           : decode_with_libhdf5(job, &part, buffers);
        job->uncounted += item_count(job, &part) * job->dataset->item_size;
    }
    free(buffers);
    return status;
}

/* The loop's own figures cover only this dataset. The caller's progress covers all the files. */
static bool report_progress(void *context, const char *stage, uint64_t done, uint64_t total)
{
    job_t *job = context;

    (void)stage, (void)done, (void)total;
    return smd_read_progress_add(job->progress, atomic_exchange(&job->uncounted, 0)) == SHMDS_OK;
}

/* A box is one chunk if it is decoded here. Otherwise it grows, from the last axis to the first,
 * since each call of libhdf5 is slow. */
static shmds_status_t choose_box(job_t *job)
{
    const smd_hdf5_dataset_t *dataset = job->dataset;

    job->box_size = dataset->item_size;
    for (size_t i = 0; i < dataset->ndim; i++)
        if (!smd_multiply(job->box_size, dataset->chunk[i], &job->box_size) ||
            job->box_size > UINT32_MAX)
            return smd_fail(SHMDS_E_FORMAT, "its chunks exceed 4 GiB; rewrite it with h5repack");

    uint64_t room = dataset->is_deflated ? 1 : smd_max(STEP_SIZE / job->box_size, 1);
    if (dataset->is_chunked)
        room = smd_min(room, MAX_CHUNKS_IN_A_BOX);
    for (size_t i = dataset->ndim; i-- > 0;) {
        uint64_t chunks = smd_min(room, (dataset->shape[i] - 1) / dataset->chunk[i] + 1);
        uint64_t last = i == 0 ? job->rows.first + job->rows.count - 1 : dataset->shape[i] - 1;

        room /= chunks;
        job->box_size *= chunks;
        job->extent[i] = chunks * dataset->chunk[i];
        job->boxes[i] = last / job->extent[i] + 1 - (i == 0 ? job->rows.first / job->extent[i] : 0);
    }
    job->buffer_size = compressBound(job->box_size);
    return SHMDS_OK;
}

shmds_status_t smd_hdf5_read_rows(const smd_hdf5_dataset_t *dataset, shmds_range_t rows,
                                  smd_hdf5_take_fn take, void *context,
                                  smd_read_progress_t *progress)
{
    job_t job = {
        .dataset = dataset, .rows = rows, .take = take, .context = context, .progress = progress};
    uint64_t boxes = 1;

    for (size_t i = 0; i < dataset->ndim; i++)
        if (rows.count == 0 || dataset->shape[i] == 0)
            return SHMDS_OK;
    SMD_TRY(choose_box(&job));
    for (size_t i = 0; i < dataset->ndim; i++)
        boxes *= job.boxes[i];

    size_t threads =
        smd_min(smd_min(smd_cpu_count(), MAX_THREADS), MAX_BUFFERS / (2 * job.buffer_size));
    SMD_TRY(smd_parallel_for(&(smd_loop_t){
        .body = decode_boxes,
        .context = &job,
        .items = boxes,
        .per_step = smd_min(smd_max(STEP_SIZE / job.box_size, 1), MAX_CHUNKS_IN_A_BOX),
        .threads = dataset->has_pointers ? 1 : smd_max(threads, 1),
        .stage = "reading",
        .progress = &(shmds_progress_t){report_progress, &job}}));
    return smd_read_progress_add(progress, job.uncounted);
}
