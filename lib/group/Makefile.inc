lib_libinternal_la_SOURCES += \
	%D%/bundle.c %D%/bundle.h \
	%D%/callback.c \
	%D%/channel.h \
	%D%/exchange.c \
	%D%/files.c %D%/files.h \
	%D%/group.c %D%/group.h \
	%D%/heartbeat.c %D%/heartbeat.h \
	%D%/hosts.c \
	%D%/internal.h \
	%D%/launcher.c %D%/launcher.h \
	%D%/rendezvous.c \
	%D%/session.c %D%/session.h
