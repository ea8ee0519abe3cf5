/* Preloaded, this makes Soft-RoCE do as an mlx5 card does: destroying a queue pair deletes its
 * unread completions, and with them the shared receives that they stand for. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <rdma/rdma_cma.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_KEPT = 16384 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int (*real_poll)(struct ibv_cq *, int, struct ibv_wc *);

/* The completions of other queue pairs that had to be read to find those to delete. */
static struct {
    struct ibv_cq *cq;
    struct ibv_wc wc;
} kept[MOST_KEPT];
static int kept_count;

static void remove_kept(int at) {
    memmove(kept + at, kept + at + 1, (size_t)(--kept_count - at) * sizeof *kept);
}

static int poll_kept_first(struct ibv_cq *cq, int room, struct ibv_wc *wc) {
    pthread_mutex_lock(&lock);
    int at = 0;
    while (at < kept_count && kept[at].cq != cq) at++;
    int found = at < kept_count;
    if (found) {
        *wc = kept[at].wc;
        remove_kept(at);
    }
    pthread_mutex_unlock(&lock);
    return found ? 1 : real_poll(cq, room, wc);
}

void rdma_destroy_ep(struct rdma_cm_id *id) {
    void (*destroy)(struct rdma_cm_id *) =
        dlsym(dlopen("librdmacm.so.1", RTLD_NOW), "rdma_destroy_ep");
    struct ibv_cq *cq = id->qp ? id->qp->recv_cq : NULL;
    uint32_t pair = cq ? id->qp->qp_num : 0;
    destroy(id);
    if (!cq) return;

    pthread_mutex_lock(&lock);
    if (cq->context->ops.poll_cq != poll_kept_first) {
        real_poll = cq->context->ops.poll_cq;
        cq->context->ops.poll_cq = poll_kept_first;
    }
    while (real_poll(cq, 1, &kept[kept_count].wc) > 0) {
        kept[kept_count].cq = cq;
        if (++kept_count == MOST_KEPT) abort();
    }
    int lost = 0;
    for (int at = kept_count - 1; at >= 0; at--) {
        if (kept[at].cq == cq && kept[at].wc.qp_num == pair) {
            lost += kept[at].wc.status == IBV_WC_SUCCESS && (kept[at].wc.opcode & IBV_WC_RECV);
            remove_kept(at);
        }
    }
    pthread_mutex_unlock(&lock);
    if (lost) fprintf(stderr, "purge: %d receives were lost\n", lost);
}
