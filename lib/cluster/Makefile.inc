lib_libinternal_la_SOURCES += \
	%D%/control.h \
	%D%/fetch.c %D%/fetch.h \
	%D%/member.c \
	%D%/peers.c %D%/peers.h \
	%D%/route.c %D%/route.h \
	%D%/send_buffer.c \
	%D%/serve.c %D%/serve.h \
	%D%/sort.c %D%/sort.h \
	%D%/spawn.c \
	%D%/vitals.c %D%/vitals.h
