/* The variables that mask and renumber GPUs. Each is a list of indexes and UUIDs, which ends at
 * its first invalid entry. An empty one masks all GPUs, and an unset one none. */
#include "place/gpu.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define ENTRY_SIZE 64

/* Gives the entry at `*list` without its spaces, and moves on. */
static bool next_entry(const char **list, char entry[ENTRY_SIZE])
{
    const char *start = *list + strspn(*list, " ");
    size_t length = strcspn(start, ",");

    *list = start + length + (start[length] == ',');
    while (length > 0 && start[length - 1] == ' ')
        length--;
    snprintf(entry, ENTRY_SIZE, "%.*s", (int)length, start);
    return length > 0 && length < ENTRY_SIZE;
}

/* A UUID may be cut short, as long as only one GPU matches. */
static smd_gpu_t *find_uuid(smd_gpus_t *gpus, const char *prefix, size_t length)
{
    smd_gpu_t *found = NULL;

    for (uint32_t i = 0; i < gpus->count && length > strlen("GPU-"); i++) {
        if (strncasecmp(gpus->at[i].uuid, prefix, length) != 0)
            continue;
        if (found != NULL)
            return NULL;
        found = &gpus->at[i];
    }
    return found;
}

static smd_gpu_t *find(smd_gpus_t *gpus, const char *entry)
{
    char *end;
    long index = strtol(entry, &end, 10);

    if (end == entry)
        return find_uuid(gpus, entry, strlen(entry));
    /* CUDA ignores what follows the number. */
    if (index < 0 || (*end != '\0' && gpus->at[0].vendor != SMD_NVIDIA))
        return NULL;
    for (uint32_t i = 0; i < gpus->count; i++)
        if (gpus->at[i].ordinal == index)
            return &gpus->at[i];
    return NULL;
}

/* Keeps those of the numbered GPUs that the list names, numbered in its order. */
static void apply(smd_gpus_t *gpus, const char *list)
{
    int32_t ordinals[SMD_MAX_GPUS], next = 0;
    char entry[ENTRY_SIZE];
    bool none = false;

    if (list == NULL)
        return;
    for (uint32_t i = 0; i < SMD_MAX_GPUS; i++)
        ordinals[i] = SMD_NONE;
    while (next_entry(&list, entry)) {
        const smd_gpu_t *gpu = find(gpus, entry);
        if (gpu == NULL || gpu->ordinal == SMD_NONE)
            break;
        if (ordinals[gpu - gpus->at] != SMD_NONE) {
            none = gpu->vendor == SMD_NVIDIA; /* a repeat fails CUDA; ROCm stops there */
            break;
        }
        ordinals[gpu - gpus->at] = next++;
    }
    for (uint32_t i = 0; i < gpus->count; i++)
        gpus->at[i].ordinal = none ? SMD_NONE : ordinals[i];
}

/* Only NVML knows on which GPU "MIG-UUID" lies. The older "MIG-GPU-UUID/1/0" says so itself. */
static void add_mig(smd_gpus_t *gpus, const char entry[ENTRY_SIZE])
{
    const char *uuid = entry + strlen("MIG-");
    const smd_gpu_t *whole =
        gpus->count == 1 ? &gpus->at[0] : find_uuid(gpus, uuid, strcspn(uuid, "/"));
    smd_gpu_t *part = smd_gpus_add(gpus, SMD_NVIDIA, "");

    if (part == NULL)
        return;
    if (whole != NULL)
        *part = *whole;
    snprintf(part->id, sizeof part->id, "%s", entry);
    snprintf(part->uuid, sizeof part->uuid, "%s", entry);
    part->is_mig = true;
    part->ordinal = 0;
}

static bool order_is_unsure(const smd_gpus_t *gpus, const char *list)
{
    const char *order = getenv("CUDA_DEVICE_ORDER");

    if ((order != NULL && strcmp(order, "PCI_BUS_ID") == 0) ||
        (list != NULL && strncmp(list, "GPU-", 4) == 0))
        return false;
    for (uint32_t i = 1; i < gpus->count; i++)
        if (gpus->at[i].model != gpus->at[0].model)
            return true;
    return false;
}

void smd_gpus_number(smd_gpus_t *gpus)
{
    const char *cuda = getenv("CUDA_VISIBLE_DEVICES"), *hip = getenv("HIP_VISIBLE_DEVICES");
    const char *rest = cuda;
    char first[ENTRY_SIZE];

    if (gpus->count == 0)
        return;
    for (uint32_t i = 0; i < gpus->count; i++)
        gpus->at[i].ordinal = (int32_t)i;
    if (gpus->at[0].vendor == SMD_AMD) {
        /* HIP chooses among the GPUs that ROCr leaves visible, and also reads CUDA's variable. */
        apply(gpus, getenv("ROCR_VISIBLE_DEVICES"));
        apply(gpus, hip != NULL ? hip : cuda);
    } else if (cuda != NULL && next_entry(&rest, first) && strncmp(first, "MIG-", 4) == 0) {
        apply(gpus, "");
        add_mig(gpus, first);
    } else {
        apply(gpus, cuda);
        gpus->order_is_unsure = order_is_unsure(gpus, cuda);
    }
}
