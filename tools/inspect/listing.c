#include "listing.h"

#include "audit/holders.h"
#include "copies.h"
#include "describe.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NOTABLE_GROWTH ((json_int_t)1 << 20)
/* Most of a listing is the kernel's work on each process. Few threads, since a job is running. */
#define READING_THREADS 4

typedef struct {
    const options_t *options;
    smd_holders_t holders;
    smd_set_t numa_nodes; /* that have memory */
    json_t *datasets;     /* each with an "inode", until its holders are filled in */
} snapshot_t;

static shmds_status_t add_dataset(smd_entry_t *entry, void *context)
{
    snapshot_t *snapshot = context;

    if (!options_select(snapshot->options, entry->name->name, entry->name->name_space))
        return SHMDS_OK;
    json_t *dataset = describe_dataset(entry, &snapshot->numa_nodes);
    json_object_set_new(dataset, "inode", json_integer((json_int_t)entry->file.st_ino));
    json_array_append_new(snapshot->datasets, dataset);
    smd_holders_match(&snapshot->holders, entry);
    if (snapshot->options->copies)
        search_holders(dataset, entry, &snapshot->holders, snapshot->options->min_bytes);
    return SHMDS_OK;
}

static int compare_datasets(const void *a, const void *b)
{
    const json_t *left = *(json_t *const *)a, *right = *(json_t *const *)b;
    int order = strverscmp(get_text(left, "namespace"), get_text(right, "namespace"));

    return order != 0 ? order : strverscmp(get_text(left, "name"), get_text(right, "name"));
}

static void append_sorted(json_t *to, const json_t *datasets)
{
    size_t count = json_array_size(datasets);
    json_t **items = allocate(count * sizeof *items);

    for (size_t i = 0; i < count; i++)
        items[i] = json_array_get(datasets, i);
    qsort(items, count, sizeof *items, compare_datasets);
    for (size_t i = 0; i < count; i++)
        json_array_append(to, items[i]);
    free(items);
}

static void describe_holder(json_t *object, const smd_holder_t *holder)
{
    set_number(object, "pid", (uint64_t)holder->pid);
    set_text(object, "command", holder->command);
    set_number(object, "rss_bytes", holder->usage.rss);
    set_number(object, "pss_bytes", holder->usage.pss);
    set_number(object, "private_bytes", holder->usage.anonymous);
    uint64_t shared = 0;
    for (size_t i = 0; i < holder->hold_count; i++)
        shared += holder->holds[i].bytes;
    set_number(object, "shared_bytes", shared);
}

/* Growth counts from when the watch first saw the process, so a slow leak shows too. */
static void note_growth(json_t *holder, const json_t *previous)
{
    json_int_t growth = 0;

    EACH (before, previous, "holders")
        if (get_number(before, "pid") == get_number(holder, "pid"))
            growth = (json_int_t)(get_number(before, "growth_bytes") +
                                  get_number(holder, "private_bytes") -
                                  get_number(before, "private_bytes"));
    json_object_set_new(holder, "growth_bytes", json_integer(growth));
    set_flag(holder, "growing", growth >= NOTABLE_GROWTH);
}

static void add_holders(json_t *listing, const snapshot_t *snapshot, const json_t *previous)
{
    const smd_holders_t *holders = &snapshot->holders;
    json_t *all = set_array(listing, "holders");

    for (size_t i = 0; i < holders->count; i++) {
        json_t *holder = append_object(all);

        describe_holder(holder, &holders->holders[i]);
        if (snapshot->options->watch)
            note_growth(holder, previous);
    }
    EACH (dataset, listing, "datasets") {
        uint64_t inode = get_number(dataset, "inode");
        json_t *own = set_array(dataset, "holders");

        json_object_del(dataset, "inode");
        for (size_t i = 0; i < holders->count; i++)
            if (smd_holder_hold(&holders->holders[i], inode) != NULL)
                json_array_append(own, json_array_get(all, i));
    }
}

static json_t *assemble(const snapshot_t *snapshot, const json_t *previous, const char *folder,
                        const shmds_memory_report_t *report, uint64_t removed_bytes)
{
    json_t *listing = json_object();

    set_text(listing, "folder", folder);
    append_sorted(set_array(listing, "datasets"), snapshot->datasets);
    add_holders(listing, snapshot, previous);
    json_t *total = set_object(listing, "total");
    set_number(total, "shared_bytes", report->shared_bytes);
    set_number(total, "removed_bytes", removed_bytes);
    set_number(total, "private_bytes", report->private_bytes);
    set_number(total, "total_bytes", report->total_bytes);
    set_number(total, "unshared_bytes", report->unshared_bytes);
    set_number(total, "rss_bytes", report->rss_bytes);
    set_number(total, "pss_bytes", report->pss_bytes);
    return listing;
}

shmds_status_t listing_take(const options_t *options, const json_t *previous, json_t **out)
{
    snapshot_t snapshot = {.options = options, .numa_nodes = smd_numa_nodes("has_memory")};
    shmds_memory_report_t report = {0};
    char folder[SMD_FOLDER_SIZE];
    uint64_t removed_bytes = 0;

    SMD_TRY(smd_name_folder(folder));
    SMD_TRY(smd_holders_find(READING_THREADS, &snapshot.holders));
    snapshot.datasets = json_array();
    shmds_status_t status = smd_catalog_each(add_dataset, &snapshot);
    if (status == SHMDS_OK) {
        smd_holders_measure(&snapshot.holders,
                            options->name == NULL && options->name_space == NULL);
        status = smd_holders_total(&snapshot.holders, &report, &removed_bytes);
    }
    if (status == SHMDS_OK)
        *out = assemble(&snapshot, previous, folder, &report, removed_bytes);
    json_decref(snapshot.datasets);
    smd_holders_free(&snapshot.holders);
    return status;
}

size_t listing_count(const json_t *listing, const char *key)
{
    size_t count = 0;

    EACH (dataset, listing, "datasets")
        count += json_array_size(json_object_get(dataset, key));
    return count;
}

/* Prints an object without its member `last`, and leaves it open at the start of that list. */
static void print_opening(json_t *object, const char *last)
{
    json_t *list = json_incref(json_object_get(object, last));

    json_object_del(object, last);
    char *text = json_dumps(object, JSON_ENSURE_ASCII | JSON_EMBED);
    printf("{%s, \"%s\": [", text, last);
    free(text);
    json_object_set_new(object, last, list);
}

/* A dataset's holders are in the same order as all of them. */
static void print_holders(const json_t *dataset, const json_t *all, char *const *texts)
{
    size_t next = 0;

    EACH (holder, dataset, "holders") {
        while (json_array_get(all, next) != holder)
            next++;
        fputs(holder_index > 0 ? ", " : "", stdout);
        fputs(texts[next], stdout);
    }
}

void listing_print(json_t *listing)
{
    const json_t *all = json_object_get(listing, "holders");
    size_t count = json_array_size(all);
    char **texts = allocate(count * sizeof *texts);

    for (size_t i = 0; i < count; i++)
        texts[i] = json_dumps(json_array_get(all, i), JSON_ENSURE_ASCII);
    print_opening(listing, "datasets");
    EACH (dataset, listing, "datasets") {
        fputs(dataset_index > 0 ? ", " : "", stdout);
        print_opening(dataset, "holders");
        print_holders(dataset, all, texts);
        fputs("]}", stdout);
    }
    puts("]}");
    for (size_t i = 0; i < count; i++)
        free(texts[i]);
    free(texts);
}
