pkglibexec_PROGRAMS = %D%/shmds-server
%C%_shmds_server_SOURCES = %D%/daemon.c %D%/main.c %D%/server.h %D%/session.c %D%/shard.c \
	%D%/watch.c
%C%_shmds_server_LDADD = lib/libinternal.la
