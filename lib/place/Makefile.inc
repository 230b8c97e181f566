lib_libinternal_la_SOURCES += \
	%D%/devices.c %D%/devices.h \
	%D%/discover.c %D%/discover.h \
	%D%/drivers.c \
	%D%/gpu.h \
	%D%/map.c %D%/map.h \
	%D%/map_cores.c \
	%D%/map_gpus.c \
	%D%/numa.c %D%/numa.h \
	%D%/numa_usage.c %D%/numa_usage.h \
	%D%/placement.c \
	%D%/policy.c %D%/policy.h \
	%D%/set.c %D%/set.h \
	%D%/topology.c %D%/topology.h \
	%D%/visible.c \
	%D%/warnings.c
