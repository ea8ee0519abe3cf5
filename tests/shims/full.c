/* Stands for another program that fills /dev/shm in the very moment that libfabric opens an
 * endpoint's file. Name it in LD_PRELOAD, and only where /dev/shm is small and private. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

int shm_open(const char *name, int flags, mode_t mode) {
    static const char block[4096];
    /* The test makes this file when it is ready. */
    int filler = flags & O_CREAT ? open("/dev/shm/filler", O_WRONLY | O_APPEND | O_CLOEXEC) : -1;
    if (filler >= 0) {
        while (write(filler, block, sizeof block) > 0) {}
        close(filler);
    }
    int (*next)(const char *, int, mode_t) = dlsym(RTLD_NEXT, "shm_open");
    return next(name, flags, mode);
}
