/* Makes faults of two things that Soft-RoCE forgives:
 *
 * - More sends and receives are posted than their completion queue holds, so that it could overrun.
 *   Shared receives are not counted.
 * - A send finds no receive posted. A card would pause the connection and try again. */
#include "shim.h"

enum { MOST_QUEUES = 4096, MOST_PAIRS = 1 << 20 };

static struct ibv_context_ops real;

/* The operations whose completions have not been read. libfabric has all sends signalled, and netio
 * gives a connection one queue for both directions. */
static struct {
    struct ibv_cq *cq;
    int pending;
} queues[MOST_QUEUES];
static int pending_of_pair[MOST_PAIRS];

static void count(struct ibv_cq *cq, uint32_t pair, int more) {
    pthread_mutex_lock(&lock);
    int *of_pair = &pending_of_pair[pair % MOST_PAIRS], at = 0, vacant = -1;
    for (; at < MOST_QUEUES && queues[at].cq && queues[at].cq != cq; at++)
        if (!queues[at].pending) vacant = at;
    if (at == MOST_QUEUES) fail("too many completion queues to follow");
    if (!queues[at].cq && vacant >= 0) at = vacant;
    if (more < -*of_pair) more = -*of_pair;
    *of_pair += more;
    queues[at].cq = cq;
    if ((queues[at].pending += more) > cq->cqe) fail("a completion queue can overrun");
    pthread_mutex_unlock(&lock);
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *first, struct ibv_send_wr **bad) {
    int status = real.post_send(qp, first, bad);
    for (struct ibv_send_wr *at = first; at && !(status && at == *bad); at = at->next)
        count(qp->send_cq, qp->qp_num, 1);
    return status;
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *first, struct ibv_recv_wr **bad) {
    int status = real.post_recv(qp, first, bad);
    for (struct ibv_recv_wr *at = first; at && !(status && at == *bad); at = at->next)
        count(qp->recv_cq, qp->qp_num, 1);
    return status;
}

static int poll_cq(struct ibv_cq *cq, int room, struct ibv_wc *wc) {
    int found = real.poll_cq(cq, room, wc);
    for (int at = 0; at < found; at++) {
        if (wc[at].status == IBV_WC_RNR_RETRY_EXC_ERR) fail("a send found no receive posted");
        count(cq, wc[at].qp_num, -1);
    }
    return found;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *device, int size, void *context,
                             struct ibv_comp_channel *channel, int vector) {
    pthread_mutex_lock(&lock);
    if (is_new(device)) {
        real = device->ops;
        device->ops.post_send = post_send;
        device->ops.post_recv = post_recv;
        device->ops.poll_cq = poll_cq;
    }
    pthread_mutex_unlock(&lock);
    return REAL("libibverbs", ibv_create_cq)(device, size, context, channel, vector);
}

int ibv_destroy_qp(struct ibv_qp *qp) {
    count(qp->send_cq, qp->qp_num, -MOST_PAIRS);
    return REAL("libibverbs", ibv_destroy_qp)(qp);
}

/* With no retries, the first send that finds no receive completes with an error. */
int rdma_connect(struct rdma_cm_id *id, struct rdma_conn_param *parameters) {
    parameters->rnr_retry_count = 0;
    return REAL("librdmacm", rdma_connect)(id, parameters);
}

int rdma_accept(struct rdma_cm_id *id, struct rdma_conn_param *parameters) {
    parameters->rnr_retry_count = 0;
    return REAL("librdmacm", rdma_accept)(id, parameters);
}
