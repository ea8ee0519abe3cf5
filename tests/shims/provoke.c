/* Usage: provoke ADDRESS overrun|lost|unposted|nothing
 *
 * Connects to itself and commits one of the faults that the shims must catch. Ends with status 0 if
 * nothing stops it, and with 2 if it cannot do its work. */
#include <arpa/inet.h>
#include <rdma/rdma_cma.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MUST(holds) ((holds) ? (void)0 : (perror(#holds), exit(2)))

static struct rdma_event_channel *events;

static struct rdma_cm_id *await(enum rdma_cm_event_type type) {
    struct rdma_cm_event *event;
    MUST(!rdma_get_cm_event(events, &event) && event->event == type);
    struct rdma_cm_id *id = event->id;
    rdma_ack_cm_event(event);
    return id;
}

static struct ibv_cq *add_pair(struct rdma_cm_id *id, struct ibv_srq *shared) {
    struct ibv_cq *cq = ibv_create_cq(id->verbs, 7, NULL, NULL, 0);
    struct ibv_qp_init_attr attributes = {
        .send_cq = cq, .recv_cq = cq, .srq = shared, .qp_type = IBV_QPT_RC, .sq_sig_all = 1,
        .cap = {.max_send_wr = 1, .max_recv_wr = 64, .max_send_sge = 1, .max_recv_sge = 1}};
    MUST(cq && !rdma_create_qp(id, NULL, &attributes));
    return cq;
}

int main(int count, char **arguments) {
    MUST(count == 3);
    const char *fault = arguments[2];
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {inet_addr(arguments[1])}};
    struct rdma_cm_id *listener, *sender;
    MUST((events = rdma_create_event_channel()));
    MUST(!rdma_create_id(events, &listener, NULL, RDMA_PS_TCP));
    MUST(!rdma_create_id(events, &sender, NULL, RDMA_PS_TCP));
    MUST(!rdma_bind_addr(listener, (struct sockaddr *)&address) && !rdma_listen(listener, 1));
    MUST(!rdma_resolve_addr(sender, NULL, rdma_get_local_addr(listener), 60000));
    MUST(!rdma_resolve_route(await(RDMA_CM_EVENT_ADDR_RESOLVED), 60000));
    struct ibv_cq *sent = add_pair(await(RDMA_CM_EVENT_ROUTE_RESOLVED), NULL);
    struct rdma_conn_param parameters = {.retry_count = 7, .rnr_retry_count = 1};
    MUST(!rdma_connect(sender, &parameters));

    struct rdma_cm_id *receiver = await(RDMA_CM_EVENT_CONNECT_REQUEST);
    struct ibv_srq_init_attr sharing = {.attr = {.max_wr = 1, .max_sge = 1}};
    struct ibv_srq *shared = strcmp(fault, "lost") ? NULL : ibv_create_srq(sender->pd, &sharing);
    struct ibv_cq *received = add_pair(receiver, shared);
    int receives = !strcmp(fault, "overrun") ? received->cqe + 1 : !!strcmp(fault, "unposted");
    struct ibv_recv_wr receive = {0}, *bad_receive;
    while (receives--)
        MUST(!(shared ? ibv_post_srq_recv(shared, &receive, &bad_receive)
                      : ibv_post_recv(receiver->qp, &receive, &bad_receive)));
    MUST(!rdma_accept(receiver, &parameters));
    await(RDMA_CM_EVENT_ESTABLISHED);
    await(RDMA_CM_EVENT_ESTABLISHED);

    struct ibv_send_wr send = {.opcode = IBV_WR_SEND}, *bad_send;
    struct ibv_wc completion;
    MUST(!ibv_post_send(sender->qp, &send, &bad_send));
    while (ibv_poll_cq(sent, 1, &completion) == 0) usleep(1000);
    rdma_destroy_ep(receiver);
    return 0;
}
