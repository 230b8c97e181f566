#include "machine.h"

#include <hwloc.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

void set_variable(const char *name, const char *value)
{
    if (value != NULL)
        setenv(name, value, 1);
    else
        unsetenv(name);
}

void machine_enter(void)
{
    static const char *const names[] = {
        "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES",
        "HWLOC_XMLFILE",        "HWLOC_SYNTHETIC",   "HWLOC_THISSYSTEM"};

    sandbox_enter();
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        unsetenv(names[i]);
    /* Loading hwloc's plugins takes most of a test's time. */
    setenv("HWLOC_PLUGINS_PATH", "/nonexistent", 1);
}

void machine_file(const char *text, const char *path_format, ...)
{
    static char root[PATH_MAX / 2];
    char path[PATH_MAX];
    va_list arguments;

    snprintf(root, sizeof root, "%s", scratch_path("root"));
    smd_system_root = root;
    size_t length = (size_t)snprintf(path, sizeof path, "%s/", root);
    va_start(arguments, path_format);
    vsnprintf(path + length, sizeof path - length, path_format, arguments);
    va_end(arguments);
    for (char *slash = path + length - 1; slash != NULL; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    FILE *file = fopen(path, "w");
    CHILD_CHECK(file != NULL && fprintf(file, "%s\n", text) > 0 && fclose(file) == 0);
}

typedef struct {
    unsigned first, count;
} span_t;

static void put_mask(FILE *xml, const char *name, span_t span, const char *list)
{
    hwloc_bitmap_t mask = hwloc_bitmap_alloc();
    char text[512];

    if (list != NULL)
        hwloc_bitmap_list_sscanf(mask, list);
    else
        hwloc_bitmap_set_range(mask, span.first, (int)(span.first + span.count - 1));
    hwloc_bitmap_snprintf(text, sizeof text, mask);
    fprintf(xml, " %s=\"%s\"", name, text);
    hwloc_bitmap_free(mask);
}

/* Leaves the tag open, for more attributes. */
static void put_object(FILE *xml, const char *type, unsigned index, span_t cpus, span_t nodes)
{
    fprintf(xml, "<object type=\"%s\" os_index=\"%u\"", type, index);
    put_mask(xml, "cpuset", cpus, NULL);
    put_mask(xml, "complete_cpuset", cpus, NULL);
    put_mask(xml, "nodeset", nodes, NULL);
    put_mask(xml, "complete_nodeset", nodes, NULL);
}

static void put_gpu(FILE *xml, const machine_t *machine, unsigned gpu)
{
    unsigned bus = 0x10 + gpu;
    bool amd = machine->vendor == SMD_AMD;

    fprintf(xml,
            "<object type=\"Bridge\" bridge_type=\"0-1\" depth=\"0\" "
            "bridge_pci=\"0000:[%02x-%02x]\">\n"
            "<object type=\"PCIDev\" pci_busid=\"0000:%02x:00.0\" "
            "pci_type=\"0302 [%04x:%04x] [0000:0000] 00\">\n"
            "<object type=\"OSDev\" name=\"gpu%u\" osdev_type=\"1\">\n"
            "<info name=\"%s\" value=\"%sc0ffee%02u-0000\"/>\n</object>\n</object>\n",
            bus, bus, bus, amd ? SMD_AMD : SMD_NVIDIA, 1 + (machine->mixed_models ? gpu : 0), gpu,
            amd ? "AMDUUID" : "NVIDIAUUID", amd ? "" : "GPU-", gpu);
    if (machine->rdma)
        fprintf(xml,
                "<object type=\"PCIDev\" pci_busid=\"0000:%02x:01.0\" "
                "pci_type=\"0207 [15b3:101b] [0000:0000] 00\">\n"
                "<object type=\"OSDev\" name=\"ib%u\" osdev_type=\"2\"/>\n"
                "<object type=\"OSDev\" name=\"mlx5_%u\" osdev_type=\"3\"/>\n</object>\n",
                bus, gpu, gpu);
    fputs("</object>\n", xml);
}

static void put_node(FILE *xml, const machine_t *machine, unsigned node)
{
    unsigned threads = machine->threads_per_core, size = machine->cores_per_node * threads;
    span_t cpus = {node * size, size}, nodes = {node, 1};
    smd_set_t empty = smd_set_parse(machine->without_memory ? machine->without_memory : "");

    put_object(xml, "Group", node, cpus, nodes);
    fputs(">\n", xml);
    put_object(xml, "NUMANode", node, cpus, nodes);
    fprintf(xml, " local_memory=\"%u\"/>\n", smd_set_has(&empty, node) ? 0 : 1U << 30);
    for (unsigned first = cpus.first; first < cpus.first + size; first += threads) {
        put_object(xml, "Core", first / threads, (span_t){first, threads}, nodes);
        fputs(">\n", xml);
        for (unsigned cpu = first; cpu < first + threads; cpu++) {
            put_object(xml, "PU", cpu, (span_t){cpu, 1}, nodes);
            fputs("/>\n", xml);
        }
        fputs("</object>\n", xml);
    }
    for (unsigned gpu = 0; machine->gpu_nodes != NULL && machine->gpu_nodes[gpu] != '\0'; gpu++)
        if ((unsigned)(machine->gpu_nodes[gpu] - '0') == node)
            put_gpu(xml, machine, gpu);
    fputs("</object>\n", xml);
}

void machine_use(machine_t machine)
{
    char name[32];

    machine.sockets += machine.sockets == 0;
    machine.nodes_per_socket += machine.nodes_per_socket == 0;
    machine.cores_per_node += machine.cores_per_node == 0;
    machine.threads_per_core += machine.threads_per_core == 0;
    unsigned per = machine.nodes_per_socket;
    unsigned size = per * machine.cores_per_node * machine.threads_per_core;
    span_t cpus = {0, machine.sockets * size}, nodes = {0, machine.sockets * per};

    snprintf(name, sizeof name, "machine-%d.xml", getpid());
    setenv("HWLOC_XMLFILE", scratch_path(name), 1);
    FILE *xml = fopen(scratch_path(name), "w");
    CHILD_CHECK(xml != NULL);
    fputs("<?xml version=\"1.0\"?>\n<!DOCTYPE topology SYSTEM \"hwloc2.dtd\">\n"
          "<topology version=\"2.0\">\n",
          xml);
    put_object(xml, "Machine", 0, cpus, nodes);
    put_mask(xml, "allowed_cpuset", cpus, machine.allowed_cpus);
    put_mask(xml, "allowed_nodeset", nodes, machine.allowed_nodes);
    fputs(">\n", xml);
    for (unsigned socket = 0; socket < machine.sockets; socket++) {
        put_object(xml, "Package", socket, (span_t){socket * size, size},
                   (span_t){socket * per, per});
        fputs(">\n", xml);
        for (unsigned node = socket * per; node < (socket + 1) * per; node++)
            put_node(xml, &machine, node);
        fputs("</object>\n", xml);
    }
    fputs("</object>\n</topology>\n", xml);
    CHILD_CHECK(fclose(xml) == 0);
}

void assert_set(const smd_set_t *set, const char *list)
{
    smd_set_text_t found = smd_set_text(set);

    cr_assert_str_eq(found.text, list, "found %s, not %s", found.text, list);
}
