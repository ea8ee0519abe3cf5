/* Makes Soft-RoCE close a connection as an mlx5 card does, which deletes its unread completions.
 * libfabric finds a connection's own receives again, but not shared ones: losing one is a fault.
 * It also lets a test cut connections. */
#include "shim.h"

enum { MOST_KEPT = 32768, MOST_CONNECTIONS = 16384 };

static int (*real_poll)(struct ibv_cq *, int, struct ibv_wc *);

/* The completions of other connections that had to be read to find those to delete. */
static struct {
    struct ibv_cq *cq;
    struct ibv_wc wc;
} kept[MOST_KEPT];
static int kept_count;

static struct rdma_cm_id *connections[MOST_CONNECTIONS];
static int connection_count;

static int poll_kept_first(struct ibv_cq *cq, int room, struct ibv_wc *wc) {
    pthread_mutex_lock(&lock);
    int at = 0;
    while (at < kept_count && kept[at].cq != cq) at++;
    int found = at < kept_count;
    if (found) {
        *wc = kept[at].wc;
        memmove(kept + at, kept + at + 1, (size_t)(--kept_count - at) * sizeof *kept);
    }
    pthread_mutex_unlock(&lock);
    return found ? 1 : real_poll(cq, room, wc);
}

int rdma_create_qp(struct rdma_cm_id *id, struct ibv_pd *pd, struct ibv_qp_init_attr *attributes) {
    int status = REAL("librdmacm", rdma_create_qp)(id, pd, attributes);
    if (status) return status;
    pthread_mutex_lock(&lock);
    if (is_new(id->verbs)) {
        real_poll = id->verbs->ops.poll_cq;
        id->verbs->ops.poll_cq = poll_kept_first;
    }
    if (connection_count == MOST_CONNECTIONS) fail("too many connections to follow");
    connections[connection_count++] = id;
    pthread_mutex_unlock(&lock);
    return 0;
}

void rdma_destroy_ep(struct rdma_cm_id *id) {
    if (!id->qp) return REAL("librdmacm", rdma_destroy_ep)(id);
    struct ibv_qp pair = *id->qp;
    pthread_mutex_lock(&lock);
    for (int at = 0; at < connection_count; at++)
        if (connections[at] == id) connections[at] = connections[--connection_count];
    pthread_mutex_unlock(&lock);
    REAL("librdmacm", rdma_destroy_ep)(id);

    pthread_mutex_lock(&lock);
    while (real_poll(pair.recv_cq, 1, &kept[kept_count].wc) > 0) {
        kept[kept_count].cq = pair.recv_cq;
        if (++kept_count == MOST_KEPT) fail("too many completions to keep");
    }
    int others = 0;
    for (int at = 0; at < kept_count; at++) {
        struct ibv_wc *wc = &kept[at].wc;
        if (wc->qp_num != pair.qp_num) kept[others++] = kept[at];
        else if (pair.srq && wc->status == IBV_WC_SUCCESS && (wc->opcode & IBV_WC_RECV))
            fail("a closing connection lost a shared receive");
    }
    kept_count = others;
    pthread_mutex_unlock(&lock);
}

/* Breaks every connection of this process, with word to its peer or `silently`. Returns how many. */
int cut_connections(int silently) {
    pthread_mutex_lock(&lock);
    int count = connection_count;
    for (int at = 0; at < count; at++) {
        struct ibv_qp_attr failed = {.qp_state = IBV_QPS_ERR};
        if (silently) REAL("libibverbs", ibv_modify_qp)(connections[at]->qp, &failed, IBV_QP_STATE);
        else REAL("librdmacm", rdma_disconnect)(connections[at]);
    }
    pthread_mutex_unlock(&lock);
    return count;
}
