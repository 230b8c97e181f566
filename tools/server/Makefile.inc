pkglibexec_PROGRAMS = %D%/shmds-server
%C%_shmds_server_SOURCES = %D%/connection.c %D%/daemon.c %D%/idle.c %D%/main.c \
	%D%/server.h %D%/shard.c
%C%_shmds_server_LDADD = lib/libinternal.la
