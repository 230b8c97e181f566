/* What NVIDIA's and AMD's kernel drivers publish about their GPUs. */
#include "base/system.h"
#include "place/gpu.h"
#include "place/numa.h"

#include <dirent.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

smd_gpu_t *smd_gpus_add(smd_gpus_t *gpus, uint32_t vendor, const char *pci)
{
    if (gpus->count == SMD_MAX_GPUS)
        return NULL;
    smd_gpu_t *gpu = &gpus->at[gpus->count++];
    memset(gpu, 0, sizeof *gpu);
    gpu->vendor = vendor;
    gpu->ordinal = gpu->locality.node = gpu->locality.socket = SMD_NONE;
    snprintf(gpu->pci, sizeof gpu->pci, "%.23s", pci);
    memcpy(gpu->id, gpu->pci, sizeof gpu->pci);
    return gpu;
}

/* access() consults the device cgroup as open() does, but does not wake the GPU. */
static bool may_open(const char *stem, uint64_t minor)
{
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%s/dev/%s%" PRIu64, smd_system_root, stem, minor);
    return access(path, R_OK | W_OK) == 0;
}

static const char *value_of(const char *text, const char *key)
{
    const char *at = strstr(text, key);

    return at != NULL ? at + strlen(key) + strspn(at + strlen(key), " \t") : "";
}

static void add_nvidia(smd_gpus_t *gpus, const char *folder, const char *pci)
{
    char text[4096];
    uint64_t minor;

    if (!smd_read_text(text, sizeof text, "%s/%s/information", folder, pci) ||
        !smd_text_field(text, "Device Minor:", &minor) || !may_open("nvidia", minor) ||
        *value_of(text, "GPU Excluded:") == 'Y')
        return;
    smd_gpu_t *gpu = smd_gpus_add(gpus, SMD_NVIDIA, pci);
    const char *uuid = value_of(text, "GPU UUID:");
    int length = (int)strcspn(uuid, "?\n");
    /* It is all question marks until the driver has started the GPU. */
    if (gpu != NULL && uuid[length] != '?')
        snprintf(gpu->uuid, sizeof gpu->uuid, "%.*s", length, uuid);
}

static void add_amd(smd_gpus_t *gpus, const char *folder, const char *node)
{
    char text[4096], pci[24];
    uint64_t simds, minor, location, domain = 0, unique = 0;

    /* CPUs are listed too, with no SIMD units. */
    if (!smd_read_text(text, sizeof text, "%s/%s/properties", folder, node) ||
        !smd_text_field(text, "simd_count", &simds) || simds == 0 ||
        !smd_text_field(text, "location_id", &location) ||
        !smd_text_field(text, "drm_render_minor", &minor) || !may_open("dri/renderD", minor))
        return;
    smd_text_field(text, "domain", &domain);
    /* The function is 0; a partitioned GPU puts the partition's number in those bits. */
    snprintf(pci, sizeof pci, "%04x:%02x:%02x.0", (unsigned)domain,
             (unsigned)(location >> 8 & 0xff), (unsigned)(location >> 3 & 0x1f));
    smd_gpu_t *gpu = smd_gpus_add(gpus, SMD_AMD, pci);
    if (gpu == NULL)
        return;
    snprintf(gpu->id, sizeof gpu->id, "renderD%" PRIu64, minor);
    if (smd_text_field(text, "unique_id", &unique) && unique != 0)
        snprintf(gpu->uuid, sizeof gpu->uuid, "GPU-%016" PRIx64, unique);
}

/* Numeric order, for decimal numbers and for PCI addresses alike. */
static int by_number(const struct dirent **a, const struct dirent **b)
{
    int longer = (int)strlen((*a)->d_name) - (int)strlen((*b)->d_name);

    return longer != 0 ? longer : strcmp((*a)->d_name, (*b)->d_name);
}

void smd_gpus_from_drivers(smd_gpus_t *gpus, uint32_t vendor)
{
    char folder[PATH_MAX];
    struct dirent **entries;

    /* CUDA counts by PCI address, not by minor number; ROCm in the order of these nodes. */
    snprintf(folder, sizeof folder, "%s/%s", smd_system_root,
             vendor == SMD_NVIDIA ? "proc/driver/nvidia/gpus" : "sys/class/kfd/kfd/topology/nodes");
    int count = scandir(folder, &entries, NULL, by_number);
    if (count < 0)
        return;
    for (int i = 0; i < count; i++) {
        (vendor == SMD_NVIDIA ? add_nvidia : add_amd)(gpus, folder, entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
}
