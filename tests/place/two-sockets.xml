<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE topology SYSTEM "hwloc2.dtd">
<topology version="2.0">
  <object type="Machine" os_index="0" cpuset="0xf" complete_cpuset="0xf" allowed_cpuset="0xf" nodeset="0x3" complete_nodeset="0x3" allowed_nodeset="0x3">
    <object type="Package" os_index="0" cpuset="0x3" complete_cpuset="0x3" nodeset="0x1" complete_nodeset="0x1">
      <object type="NUMANode" os_index="0" cpuset="0x3" complete_cpuset="0x3" nodeset="0x1" complete_nodeset="0x1" local_memory="68719476736"/>
      <object type="PU" os_index="0" cpuset="0x1" complete_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1"/>
      <object type="PU" os_index="1" cpuset="0x2" complete_cpuset="0x2" nodeset="0x1" complete_nodeset="0x1"/>
      <object type="PCIDev" pci_busid="0000:3b:00.0" pci_type="0302 [10de:20b0] [0000:0000] 00">
        <object type="OSDev" name="nvml0" osdev_type="1">
          <info name="NVIDIAUUID" value="GPU-0a0a"/>
        </object>
      </object>
      <object type="PCIDev" pci_busid="0000:3c:00.0" pci_type="0207 [15b3:101b] [0000:0000] 00">
        <object type="OSDev" name="mlx5_0" osdev_type="3">
          <info name="Port1State" value="1"/>
          <info name="Port2State" value="4"/>
        </object>
      </object>
    </object>
    <object type="Package" os_index="1" cpuset="0xc" complete_cpuset="0xc" nodeset="0x2" complete_nodeset="0x2">
      <object type="NUMANode" os_index="1" cpuset="0xc" complete_cpuset="0xc" nodeset="0x2" complete_nodeset="0x2"/>
      <object type="PU" os_index="2" cpuset="0x4" complete_cpuset="0x4" nodeset="0x2" complete_nodeset="0x2"/>
      <object type="PU" os_index="3" cpuset="0x8" complete_cpuset="0x8" nodeset="0x2" complete_nodeset="0x2"/>
      <object type="PCIDev" pci_busid="0000:af:00.0" pci_type="0302 [10de:20b0] [0000:0000] 00"/>
      <object type="PCIDev" pci_busid="0000:b0:00.0" pci_type="0207 [15b3:101b] [0000:0000] 00">
        <object type="OSDev" name="mlx5_1" osdev_type="3">
          <info name="Port1State" value="1"/>
        </object>
        <object type="OSDev" name="eth0" osdev_type="2"/>
      </object>
    </object>
  </object>
</topology>
