#include "machine.h"

#include <stdio.h>
#include <stdlib.h>

PLACE_SUITE(gpus);

static smd_gpus_t find_gpus(void)
{
    smd_topology_t *topology;

    assert_ok(smd_topology_load(&topology));
    smd_gpus_t gpus = topology->self.gpus;
    free(topology);
    return gpus;
}

/* `wanted` has a character for each GPU: the number that it has in this process, or "-". */
static void assert_numbers(const char *variable, const char *value, const char *wanted)
{
    char found[SMD_MAX_GPUS + 1] = "";

    set_variable(variable, value);
    smd_gpus_t gpus = find_gpus();
    for (uint32_t i = 0; i < gpus.count; i++)
        found[i] = "-0123456789"[gpus.at[i].ordinal + 1];
    cr_assert_str_eq(found, wanted, "%s=%s gives %s, not %s", variable, value ? value : "(unset)",
                     found, wanted);
}

Test(gpus, cuda_visible_devices_is_read_as_cuda_reads_it)
{
    static const char *const cases[][2] = {
        {NULL, "0123"},
        {"", "----"},
        {"2,1", "-10-"},
        {" 3 , 0", "1--0"},
        {"0,2,-1,1", "0-1-"},
        {"1,4,2", "-0--"},
        {"1,,2", "-0--"},
        {"0,1,0", "----"},
        {"NoDevFiles", "----"},
        {"99999999999999999999", "----"},
        {"GPU-c0ffee03-0000,GPU-c0ffee01", "-1-0"},
        {"GPU-c0ffee02,GPU-c0ffee0,GPU-c0ffee01", "--0-"},
        {"GPU-c0ffee03-00000", "----"},
    };

    machine_use((machine_t){.gpu_nodes = "0000"});
    setenv("ROCR_VISIBLE_DEVICES", "1", 1); /* Slurm sets both */
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        assert_numbers("CUDA_VISIBLE_DEVICES", cases[i][0], cases[i][1]);
}

Test(gpus, rocr_visible_devices_is_read_as_rocm_reads_it_and_hip_chooses_among_the_rest)
{
    machine_use((machine_t){.gpu_nodes = "0000", .vendor = SMD_AMD});
    assert_numbers("ROCR_VISIBLE_DEVICES", "", "----");
    assert_numbers("ROCR_VISIBLE_DEVICES", "0,1,0,2", "01--");
    assert_numbers("ROCR_VISIBLE_DEVICES", "1,2x", "-0--");
    assert_numbers("ROCR_VISIBLE_DEVICES", "gpu-C0FFEE03,1", "-1-0");
    assert_numbers("CUDA_VISIBLE_DEVICES", "1", "-0--");
    assert_numbers("HIP_VISIBLE_DEVICES", "0", "---0");
    assert_numbers("HIP_VISIBLE_DEVICES", "2", "----");
}

Test(gpus, indexes_follow_pci_addresses_and_not_sockets)
{
    machine_use((machine_t){.sockets = 2, .gpu_nodes = "10"});
    smd_gpus_t gpus = find_gpus();
    cr_assert_str_eq(gpus.at[0].pci, "0000:10:00.0");
    cr_assert_eq(gpus.at[0].locality.socket, 1);
}

static void describe_nvidia(const char *pci, int minor, const char *uuid, bool has_device_file)
{
    char text[256];

    snprintf(text, sizeof text,
             "Model: \t\t Test\nGPU UUID: \t %s\nDevice Minor: \t %d\nGPU Excluded:\t No", uuid,
             minor);
    machine_file(text, "proc/driver/nvidia/gpus/%s/information", pci);
    if (has_device_file)
        machine_file("", "dev/nvidia%d", minor);
}

Test(gpus, nvidia_gpus_that_a_container_hides_are_not_counted)
{
    machine_use((machine_t){.sockets = 2, .gpu_nodes = "0011"});
    setenv("HWLOC_THISSYSTEM", "1", 1);
    describe_nvidia("0000:10:00.0", 3, "GPU-aa", false);
    describe_nvidia("0000:11:00.0", 2, "GPU-????", true);
    describe_nvidia("0000:12:00.0", 1, "GPU-cc", false);
    describe_nvidia("0000:13:00.0", 0, "GPU-dd", true);
    assert_numbers("CUDA_VISIBLE_DEVICES", "GPU-cc", "--");
    assert_numbers("CUDA_VISIBLE_DEVICES", "GPU-d", "-0");
    assert_numbers("CUDA_VISIBLE_DEVICES", "1", "-0");

    smd_gpus_t gpus = find_gpus();
    cr_assert_str_eq(gpus.at[0].uuid, "");
    cr_assert_str_eq(gpus.at[1].uuid, "GPU-dd");
    cr_assert_str_eq(gpus.at[1].pci, "0000:13:00.0");
    cr_assert_eq(gpus.at[1].locality.node, 1);
}

static void describe_amd(int node, int simds, int bus, bool has_device_file)
{
    char text[256];

    snprintf(text, sizeof text,
             "simd_count %d\nlocation_id %d\ndomain 0\ndrm_render_minor %d\nunique_id %d", simds,
             bus << 8, 128 + node, node);
    machine_file(text, "sys/class/kfd/kfd/topology/nodes/%d/properties", node);
    if (has_device_file)
        machine_file("", "dev/dri/renderD%d", 128 + node);
}

Test(gpus, amd_gpus_follow_the_drivers_order_and_not_pci_addresses)
{
    machine_use((machine_t){.sockets = 2, .gpu_nodes = "011", .vendor = SMD_AMD});
    setenv("HWLOC_THISSYSTEM", "1", 1);
    describe_amd(0, 0, 0, true);
    describe_amd(8, 440, 0x11, false);
    describe_amd(9, 440, 0x12, true);
    describe_amd(10, 440, 0x10, true);
    assert_numbers("ROCR_VISIBLE_DEVICES", "GPU-000000000000000a", "-0");

    smd_gpus_t gpus = find_gpus();
    cr_assert_eq(gpus.at[0].locality.node, 1);
    cr_assert_str_eq(gpus.at[1].pci, "0000:10:00.0");
}

Test(gpus, cudas_order_is_unsure_only_for_mixed_models_chosen_by_index)
{
    machine_use((machine_t){.gpu_nodes = "00"});
    cr_assert_not(find_gpus().order_is_unsure);
    machine_use((machine_t){.gpu_nodes = "00", .mixed_models = true});
    cr_assert(find_gpus().order_is_unsure);
    setenv("CUDA_VISIBLE_DEVICES", "GPU-c0ffee01", 1);
    cr_assert_not(find_gpus().order_is_unsure);
    setenv("CUDA_VISIBLE_DEVICES", "1", 1);
    setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID", 1);
    cr_assert_not(find_gpus().order_is_unsure);
}
