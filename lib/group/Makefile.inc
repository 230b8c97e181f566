lib_libinternal_la_SOURCES += \
	%D%/bundle.c %D%/bundle.h \
	%D%/callback.c \
	%D%/exchange.c \
	%D%/files.c %D%/files.h \
	%D%/group.c %D%/group.h \
	%D%/hosts.c \
	%D%/launcher.c %D%/launcher.h \
	%D%/link.h \
	%D%/members.h \
	%D%/pulse.c %D%/pulse.h \
	%D%/rendezvous.c \
	%D%/session.c %D%/session.h
