#include "topology.h"

#include "base/error.h"
#include "base/text.h"
#include "place/discover.h"
#include "place/map.h"
#include "value.h"

#include <stdlib.h>

typedef struct {
    const smd_topology_t *host;
    uint32_t ranks;
    smd_assignment_t *assignments;
    smd_gpu_summary_t *summaries;
} report_t;

typedef struct {
    char text[4 * sizeof(smd_adapter_t){0}.name];
} safe_t;

/* Names come from XML files and variables. */
static safe_t safe(const char *text)
{
    safe_t out;

    smd_text_escape(out.text, sizeof out.text, text);
    return out;
}

static const char *vendor_name(const smd_gpu_t *gpu)
{
    return gpu->vendor == SMD_NVIDIA ? "NVIDIA" : "AMD";
}

static smd_set_t node_cpus(const smd_topology_t *host, const smd_numa_node_t *node)
{
    return smd_topology_cpus(host, (int32_t)node->id, SMD_NONE);
}

/* ---- Text ----------------------------------------------------------------------------------- */

static bool is_at(const smd_locality_t *locality, int32_t socket, int32_t node)
{
    return locality->node == node && (node != SMD_NONE || locality->socket == socket);
}

static void draw_devices(FILE *out, const smd_topology_t *host, int32_t socket, int32_t node,
                         int indent)
{
    const smd_gpus_t *gpus = &host->self.gpus;

    for (const smd_gpu_t *gpu = gpus->at; gpu < gpus->at + gpus->count; gpu++) {
        if (!is_at(&gpu->locality, socket, node))
            continue;
        if (gpu->ordinal == SMD_NONE)
            fprintf(out, "%*sGPU (masked):", indent, "");
        else
            fprintf(out, "%*sGPU %d:", indent, "", gpu->ordinal);
        fprintf(out, " %s%s%s%s%s\n", vendor_name(gpu), *gpu->pci != '\0' ? " " : "",
                safe(gpu->pci).text, *gpu->uuid != '\0' ? " " : "", safe(gpu->uuid).text);
    }
    for (uint32_t i = 0; i < host->network_count; i++)
        if (is_at(&host->networks[i].locality, socket, node))
            fprintf(out, "%*s%s %s\n", indent, "", host->networks[i].is_rdma ? "RDMA" : "network",
                    safe(host->networks[i].name).text);
}

static void draw_nodes(FILE *out, const smd_topology_t *host, int32_t socket, int indent)
{
    for (const smd_numa_node_t *node = host->nodes; node < host->nodes + host->node_count; node++) {
        if (node->socket != socket)
            continue;
        smd_set_t cpus = node_cpus(host, node);
        uint32_t cores = smd_topology_cores(host, &cpus);
        fprintf(out, "%*sNUMA node %u: %s", indent, "", node->id,
                node->bytes > 0 ? SMD_SIZE(node->bytes) : "no memory");
        if (node->bytes > 0 && node->nearest_usable != node->id)
            fputs(" (outside the cpuset)", out);
        if (cores > 0)
            fprintf(out, ", %u core%s, CPUs %s", cores, cores == 1 ? "" : "s",
                    smd_set_text(&cpus).text);
        fputc('\n', out);
        draw_devices(out, host, socket, (int32_t)node->id, indent + 2);
    }
    draw_devices(out, host, socket, SMD_NONE, indent);
}

static void draw_host(FILE *out, const smd_topology_t *host)
{
    int32_t last_socket = host->cpus[host->cpu_count - 1].socket;

    fprintf(out, "%s: this process may use CPUs %s\n",
            host->is_this_host ? "host" : "described host", smd_set_text(&host->self.cpus).text);
    for (int32_t socket = 0; socket <= last_socket; socket++) {
        fprintf(out, "  socket %d\n", socket);
        draw_nodes(out, host, socket, 4);
    }
    draw_nodes(out, host, SMD_NONE, 2);
}

static void print_warning(void *out, const char *message)
{
    fprintf(out, "warning: %s\n", message);
}

static void draw_map(FILE *out, const report_t *report)
{
    fputs("\nRANK  NUMA  GPU  RANKS/GPU  NETWORK       CORES  CPUS\n", out);
    for (uint32_t rank = 0; rank < report->ranks; rank++) {
        const smd_assignment_t *assignment = &report->assignments[rank];
        fprintf(out, "%4u  %4u  ", rank, assignment->numa_node);
        if (assignment->gpu != NULL)
            fprintf(out, "%3d  %9u", assignment->gpu->ordinal, assignment->summary.ranks_per_gpu);
        else
            fprintf(out, "%3s  %9s", "-", "-");
        fprintf(out, "  %-12s  %5u  %s\n",
                safe(assignment->network != NULL ? assignment->network->name : "-").text,
                smd_topology_cores(report->host, &assignment->cpus),
                smd_set_text(&assignment->cpus).text);
    }
    smd_map_warn(report->summaries, report->ranks, print_warning, out);
}

/* ---- JSON ----------------------------------------------------------------------------------- */

static json_t *number_or_null(int32_t number)
{
    return number != SMD_NONE ? json_integer(number) : json_null();
}

static json_t *text_or_null(const char *text)
{
    return *text != '\0' ? text_value(text) : json_null();
}

static json_t *set_json(const smd_set_t *set)
{
    json_t *members = json_array();

    SMD_SET_EACH (member, set)
        json_array_append_new(members, json_integer(member));
    return members;
}

static json_t *node_json(const smd_topology_t *host, const smd_numa_node_t *node)
{
    smd_set_t cpus = node_cpus(host, node);

    return json_pack("{si so sI sb si so}", "numa_node", (int)node->id, "socket",
                     number_or_null(node->socket), "bytes", (json_int_t)node->bytes, "usable",
                     node->bytes > 0 && node->nearest_usable == node->id, "cores",
                     (int)smd_topology_cores(host, &cpus), "cpus", set_json(&cpus));
}

static json_t *gpu_json(const smd_gpu_t *gpu)
{
    return json_pack("{so ss so so so so}", "gpu", number_or_null(gpu->ordinal), "vendor",
                     vendor_name(gpu), "pci", text_or_null(gpu->pci), "uuid",
                     text_or_null(gpu->uuid), "socket", number_or_null(gpu->locality.socket),
                     "numa_node", number_or_null(gpu->locality.node));
}

static json_t *network_json(const smd_adapter_t *network)
{
    return json_pack("{so sb so so}", "name", text_or_null(network->name), "rdma", network->is_rdma,
                     "socket", number_or_null(network->locality.socket), "numa_node",
                     number_or_null(network->locality.node));
}

static json_t *assignment_json(const report_t *report, uint32_t rank)
{
    const smd_assignment_t *assignment = &report->assignments[rank];

    return json_pack(
        "{si si si so so so si si sb}", "local_rank", (int)rank, "numa_node",
        (int)assignment->numa_node, "cores",
        (int)smd_topology_cores(report->host, &assignment->cpus), "cpus",
        set_json(&assignment->cpus), "network_device",
        text_or_null(assignment->network != NULL ? assignment->network->name : ""), "gpu",
        number_or_null(assignment->gpu != NULL ? assignment->gpu->ordinal : SMD_NONE),
        "gpus_on_node", (int)assignment->summary.gpus_on_node, "ranks_per_gpu",
        (int)assignment->summary.ranks_per_gpu, "gpu_is_far", assignment->summary.is_far);
}

static void append_warning(void *array, const char *message)
{
    json_array_append_new(array, json_string(message));
}

static void print_report(const report_t *report)
{
    const smd_topology_t *host = report->host;
    json_t *nodes = json_array(), *gpus = json_array(), *networks = json_array();
    json_t *assignments = json_array(), *warnings = json_array();

    for (uint32_t i = 0; i < host->node_count; i++)
        json_array_append_new(nodes, node_json(host, &host->nodes[i]));
    for (uint32_t i = 0; i < host->self.gpus.count; i++)
        json_array_append_new(gpus, gpu_json(&host->self.gpus.at[i]));
    for (uint32_t i = 0; i < host->network_count; i++)
        json_array_append_new(networks, network_json(&host->networks[i]));
    for (uint32_t rank = 0; rank < report->ranks; rank++)
        json_array_append_new(assignments, assignment_json(report, rank));
    smd_map_warn(report->summaries, report->ranks, append_warning, warnings);

    json_t *all =
        json_pack("{sb so so so so so so}", "this_host", host->is_this_host, "allowed_cpus",
                  set_json(&host->self.cpus), "numa_nodes", nodes, "gpu_devices", gpus,
                  "network_devices", networks, "ranks", assignments, "warnings", warnings);
    print_json(all);
    json_decref(all);
}

/* ---- The command ---------------------------------------------------------------------------- */

/* Ranks that this process started would inherit its binding and its variables. */
static shmds_status_t map_ranks(report_t *report)
{
    const smd_rank_resources_t *ranks[MAX_RANKS];
    smd_map_input_t input = {.topology = report->host, .ranks = ranks, .count = report->ranks};

    for (uint32_t rank = 0; rank < report->ranks; rank++)
        ranks[rank] = &report->host->self;
    SMD_TRY(smd_map_ranks(&input, &report->assignments));
    report->summaries = allocate(report->ranks * sizeof *report->summaries);
    for (uint32_t rank = 0; rank < report->ranks; rank++)
        report->summaries[rank] = report->assignments[rank].summary;
    return SHMDS_OK;
}

shmds_status_t inspect_topology(uint32_t ranks, bool json)
{
    smd_topology_t *host;

    SMD_TRY(smd_topology_load(&host));
    report_t report = {.host = host, .ranks = ranks};
    shmds_status_t status = ranks > 0 ? map_ranks(&report) : SHMDS_OK;
    if (status == SHMDS_OK && json) {
        print_report(&report);
    } else if (status == SHMDS_OK) {
        draw_host(stdout, host);
        if (ranks > 0)
            draw_map(stdout, &report);
    }
    free(report.summaries);
    free(report.assignments);
    free(host);
    return status;
}
