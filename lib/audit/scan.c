#include "audit/scan.h"

#include "audit/copies.h"
#include "audit/run.h"
#include "base/checked.h"
#include "base/hash.h"
#include "base/system.h"
#include "base/wait.h"

#include <stdlib.h>
#include <unistd.h>

enum {
    PROBES = 16,        /* anchors that must be in place in a whole copy */
    TRIES_IN_BLOCK = 4, /* for one anchor, so that memory full of its key stays cheap */
    BLOCKS_PER_REPORT = 64
};

typedef struct {
    smd_copy_index_t *index;
    const smd_pages_t *pages;
    shmds_copies_t *copies;
    smd_run_t *runs; /* one for each pattern */
    /* /proc/PID/mem, even for ourselves: a page that vanishes is then a short read, not a signal.
     * process_vm_readv is faster, but it pins pages, and pinning a page that a fork still shares
     * makes the kernel copy it. The search would cause the very growth that it looks for. */
    int memory;
    const smd_page_range_t *range;
    uint64_t address; /* of the block */
    size_t length;    /* of the block */
    uint64_t skip_to; /* the end of the last whole copy */
} scan_t;

static bool holds_span(const smd_form_t *form, uint64_t position, const uint8_t *bytes)
{
    uint8_t expected[SMD_SPAN_BYTES];

    smd_form_render(form, position, form->span, expected);
    return memcmp(bytes, expected, form->span * form->size) == 0;
}

static bool is_whole_copy(const scan_t *scan, const smd_pattern_t *pattern, uint64_t origin)
{
    const smd_form_t *form = &pattern->form;
    size_t size = form->span * form->size;
    uint8_t bytes[SMD_SPAN_BYTES];

    for (size_t probe = PROBES; probe-- > 0;) {
        uint64_t position = smd_probe_position(scan->index, pattern, probe, PROBES);
        uint64_t address = origin + position * form->size;

        if (smd_pages_between(scan->pages, address, address + size) != size ||
            smd_read_at(scan->memory, bytes, size, address) != (ssize_t)size ||
            !holds_span(form, position, bytes))
            return false;
    }
    return true;
}

static shmds_status_t add_whole_copy(scan_t *scan, const smd_form_t *form, uint64_t origin)
{
    scan->skip_to = origin + smd_form_bytes(form);
    shmds_copy_t copy = smd_copy_of(form, SHMDS_COPY_WHOLE, scan->range->where, origin,
                                    smd_pages_between(scan->pages, origin, scan->skip_to));

    return copy.bytes >= scan->index->min_bytes ? smd_copies_add(scan->copies, &copy) : SHMDS_OK;
}

static shmds_status_t record_hit(scan_t *scan, smd_anchor_t *anchor, uint64_t address)
{
    const smd_pattern_t *pattern = &scan->index->patterns[anchor->pattern];
    smd_run_t *run = &scan->runs[anchor->pattern];
    smd_hit_t hit = {address, anchor->position, scan->range};
    uint64_t origin = smd_hit_origin(&pattern->form, &hit);

    if (run->hits > 0 && origin == smd_hit_origin(&pattern->form, &run->last) &&
        origin != run->tested_origin && pattern->anchor_count >= PROBES) {
        run->tested_origin = origin;
        if (is_whole_copy(scan, pattern, origin)) {
            SMD_TRY(smd_run_close(scan->index, pattern, run, scan->copies));
            return add_whole_copy(scan, &pattern->form, origin);
        }
    }
    if (!smd_run_continues(scan->index, pattern, run, &hit))
        SMD_TRY(smd_run_close(scan->index, pattern, run, scan->copies));
    smd_run_add(scan->index, run, anchor, &hit);
    return SHMDS_OK;
}

/* The words at `offset` of the block passed the filter. */
static shmds_status_t check_candidate(scan_t *scan, uint64_t hash, size_t offset)
{
    smd_copy_index_t *index = scan->index;
    uint32_t key = smd_copy_index_slot(index, hash)->key;

    if (key-- == 0)
        return SHMDS_OK;
    smd_anchor_t *anchor = &index->anchors[key / 8];
    const smd_form_t *form = &index->patterns[anchor->pattern].form;
    size_t lead = anchor->lead + key % 8;

    if (anchor->block != index->blocks) {
        anchor->block = index->blocks;
        anchor->tries = 0;
    }
    if (anchor->tries++ >= TRIES_IN_BLOCK || offset < lead ||
        !smd_within(offset - lead, form->span * form->size, scan->length) ||
        scan->address + offset < scan->skip_to ||
        !holds_span(form, anchor->position, index->block + offset - lead))
        return SHMDS_OK;
    return record_hit(scan, anchor, scan->address + offset - lead);
}

/* A bit for each of up to 64 windows that passes the filter. With neither a branch nor a store in
 * the loop, its cache misses overlap. */
static inline uint64_t filter_windows(const smd_copy_index_t *index, size_t first, size_t count,
                                      unsigned words)
{
    const uint64_t *hashes = index->hashes + first;
    uint64_t passed = 0;

    while (count-- > 0) {
        uint64_t hash = smd_hash_window(hashes[count], hashes[count + words], words);
        passed = 2 * passed + smd_filter_has(index->filter[hash & index->filter_mask], hash);
    }
    return passed;
}

static shmds_status_t scan_windows(scan_t *scan, unsigned words)
{
    const uint64_t *hashes = scan->index->hashes;
    size_t windows = scan->length / 8 + 1 - smd_min(words, scan->length / 8 + 1);

    for (size_t first = 0; first < windows; first += 64) {
        uint64_t passed = filter_windows(scan->index, first, smd_min(64, windows - first), words);

        for (; passed != 0; passed &= passed - 1) {
            size_t at = first + (size_t)__builtin_ctzll(passed);
            SMD_TRY(check_candidate(scan, smd_hash_window(hashes[at], hashes[at + words], words),
                                    8 * at));
        }
    }
    return SHMDS_OK;
}

static shmds_status_t scan_block(scan_t *scan, uint64_t address)
{
    smd_copy_index_t *index = scan->index;
    size_t wanted = smd_min(SMD_BLOCK, scan->range->end - address);
    ssize_t got = pread(scan->memory, index->block, wanted, (off_t)address);
    const uint8_t *block = index->block;
    uint64_t hash = 0, *hashes = index->hashes;

    scan->address = address;
    scan->length = got > 0 ? (size_t)got : 0;
    index->blocks++;
    for (size_t i = 0, count = scan->length / 8; i < count; i++)
        hashes[i + 1] = hash = smd_hash_step(hash, block + 8 * i);
    for (unsigned words = 1; words <= SMD_LONGEST_KEY; words *= 2)
        if (index->key_lengths & words)
            SMD_TRY(scan_windows(scan, words));
    return SHMDS_OK;
}

static shmds_status_t scan_range(scan_t *scan, const shmds_progress_t *progress)
{
    const smd_page_range_t *range = scan->range;
    uint64_t step = scan->index->stride * SMD_BLOCK;

    for (uint64_t address = range->start; address < range->end; address += step) {
        if (address + SMD_BLOCK <= scan->skip_to)
            continue;
        if (scan->index->blocks % BLOCKS_PER_REPORT == 0)
            SMD_TRY(smd_report(progress, "searching", range->before + (address - range->start),
                               scan->pages->bytes));
        SMD_TRY(scan_block(scan, address));
    }
    return SHMDS_OK;
}

static shmds_status_t scan_pages(scan_t *scan, const shmds_progress_t *progress)
{
    const smd_copy_index_t *index = scan->index;

    for (size_t i = 0; i < scan->pages->count && index->anchor_count > 0; i++) {
        scan->range = &scan->pages->ranges[i];
        if (scan->range->where != NULL)
            SMD_TRY(scan_range(scan, progress));
    }
    for (size_t i = 0; i < index->pattern_count; i++)
        SMD_TRY(smd_run_close(index, &index->patterns[i], &scan->runs[i], scan->copies));
    return SHMDS_OK;
}

/* In a private mapping of the segment, a page is private exactly if it has been written. */
static shmds_status_t add_written(const scan_t *scan, const smd_mapping_t *view,
                                  const smd_column_entry_t *column)
{
    const smd_directory_t *directory = scan->index->target.directory;
    shmds_copy_t copy = {
        column->name, column->info.dtype, "private view", SHMDS_COPY_WRITTEN, 0, 0};

    for (uint32_t mirror = 0; mirror < directory->mirrors.count; mirror++) {
        for (smd_part_t part = SMD_VALUES; part <= SMD_MASK; part++) {
            uint64_t offset = smd_directory_offset(directory, mirror, column, part);
            uint64_t first = smd_max(offset, view->offset);
            uint64_t end = smd_min(offset + column->parts[part].size,
                                   view->offset + (view->end - view->start));
            uint64_t address = view->start + (first - view->offset);

            if (first >= end)
                continue;
            copy.address = copy.bytes > 0 ? copy.address : address;
            copy.bytes += smd_pages_between(scan->pages, address, address + (end - first));
        }
    }
    return copy.bytes >= scan->index->min_bytes ? smd_copies_add(scan->copies, &copy) : SHMDS_OK;
}

shmds_status_t smd_scan(smd_copy_index_t *index, pid_t pid, const smd_pages_t *pages,
                        const shmds_progress_t *progress, shmds_copies_t *copies)
{
    const smd_directory_t *directory = index->target.directory;
    scan_t scan = {.index = index, .pages = pages, .copies = copies};

    for (size_t i = 0; i < pages->view_count; i++)
        for (size_t j = 0; j < directory->column_count; j++)
            SMD_TRY(add_written(&scan, &pages->views[i], &directory->columns[j]));

    SMD_TRY(smd_process_open(pid, "mem", &scan.memory));
    scan.runs = calloc(index->pattern_count + 1, sizeof *scan.runs);
    shmds_status_t status =
        scan.runs != NULL ? scan_pages(&scan, progress) : smd_fail_memory("a search for copies");
    free(scan.runs);
    close(scan.memory);
    return status;
}
