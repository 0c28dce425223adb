// What jq's and Oniguruma's configure scripts would find on WASI.
#define SIZEOF_INT 4
#define SIZEOF_LONG 4
#define SIZEOF_LONG_LONG 8
#define SIZEOF_VOIDP 4
#define HAVE_ALLOCA 1
#define HAVE_ALLOCA_H 1
#define HAVE_INTTYPES_H 1
#define HAVE_STDINT_H 1
#define HAVE_SYS_TIME_H 1
#define HAVE_SYS_TYPES_H 1
#define HAVE_UNISTD_H 1

#define IEEE_8087 1
#define USE_DECNUM 1
#define HAVE_LIBONIG 1
#define HAVE___THREAD 1
#define HAVE_GETTIMEOFDAY 1
#define HAVE_GMTIME_R 1
#define HAVE_ISATTY 1
#define HAVE_LOCALTIME_R 1
#define HAVE_MEMMEM 1
#define HAVE_SETENV 1
#define HAVE_STRFTIME 1
#define HAVE_STRPTIME 1
#define HAVE_TIMEGM 1
#define HAVE_TM___TM_GMT_OFF 1

char *realpath(const char *path, char *resolved);
