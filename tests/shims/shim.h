/* What the shims share. Each is preloaded in the Soft-RoCE guest, to stand for a real card. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <rdma/rdma_cma.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* libfabric is loaded privately, so RTLD_NEXT would not find what it depends on. */
#define REAL(library, name) ((typeof(name) *)dlsym(dlopen(library ".so.1", RTLD_NOW), #name))

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* A test may expect this process to die, so the fault also goes to the file $SHIM_REPORT. */
static void fail(const char *fault) {
    const char *path = getenv("SHIM_REPORT");
    FILE *report = path ? fopen(path, "a") : NULL;
    fprintf(stderr, "shim: %s\n", fault);
    if (report) {
        fprintf(report, "shim: %s, in process %d\n", fault, getpid());
        fclose(report);
    }
    abort();
}

/* True the first time. The shims keep one set of the device's functions, so there is one device. */
static int is_new(struct ibv_context *device) {
    static struct ibv_context *known;
    if (known && known != device) fail("a second device was opened");
    int first = !known;
    known = device;
    return first;
}
