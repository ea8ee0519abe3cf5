// Steady traffic through the C interface allocates nothing, refusals, kept events and their spans included.
#include "expect.h"

// These stand in front of glibc's own.
void *__libc_malloc(size_t size), *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
static size_t allocations;
void *malloc(size_t size) { return allocations++, __libc_malloc(size); }
void *calloc(size_t count, size_t size) { return allocations++, __libc_calloc(count, size); }
void *realloc(void *block, size_t size) { return allocations++, __libc_realloc(block, size); }

static netio_event *kept;
static size_t received, refusals;

static void on_event(void *user, const netio_event *event) {
    (void)user;
    if (event->kind != NETIO_EVENT_PAGE) return;
    received += event->message_count;
    netio_span span;
    OK(netio_event_span(event, 0, 0, event->messages[0].size, &span));
    netio_event_free(kept);
    OK(netio_event_keep(event, &kept));
}

int main(void) {
    static const char data[100];
    netio_config *config = test_config();
    netio_handler handler = {.on_event = on_event};
    netio_reactor *reactor;
    netio_listener *listener;
    netio_sender *sender;
    netio_region *region;
    char *address;
    OK(netio_reactor_new(config, &reactor));
    OK(netio_listen(reactor, "tcp://127.0.0.1:0", &handler, &listener));
    OK(netio_listener_address(listener, &address));
    OK(netio_connect(reactor, address, &handler, &sender));
    OK(netio_region_new(sizeof data, &region));
    const netio_span span = {.region = region, .size = sizeof data};
    EXPECT(allocations > 0);

    // Queues grow to their working size in the first rounds.
    for (int round = 0; allocations > 0; round++) {
        EXPECT(round < 10);
        allocations = received = refusals = 0;
        while (received < 20000) {
            netio_status status = netio_try_send(sender, 1, 0, data, sizeof data);
            if (!status) status = netio_try_send_spans(sender, 2, 0, NULL, 0, &span, 1, 0);
            if (!status) continue;
            EXPECT(status == NETIO_FULL || status == NETIO_NOT_CONNECTED);
            refusals++;
            OK(netio_reactor_poll(reactor, PATIENCE, NULL));
        }
    }
    EXPECT(refusals > 0);
}
