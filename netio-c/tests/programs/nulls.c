// Every pointer of every function gives an error code when it is NULL and the others are good.
#include "expect.h"

static int calls;

#define REFUSES_NULL(name, call) (calls++, FAILS(NETIO_NULL_POINTER, name " is NULL", call))
#define FREES_NULL(call) (calls++, GIVES(NETIO_NULL_POINTER, call))

static void on_event(void *user, const netio_event *event) { (void)user, (void)event; }
static void visit_peer(void *user, const netio_peer *peer) { (void)user, (void)peer; }
static void visit_tag(void *user, const netio_tag_counters *tag) { (void)user, (void)tag; }
static void visit_address(void *user, const netio_address *it) { (void)user, (void)it; }
static void visit_entry(void *user, const netio_entry *it) { (void)user, (void)it; }
static void visit_range(void *user, const netio_tag_range *it) { (void)user, (void)it; }
static void visit_subscriber(void *user, const netio_subscriber_status *it) { (void)user, (void)it; }
static bool announce(void *user, const netio_entry *it, uint64_t *lease) { return user && it && lease; }
static bool withdraw(void *user, const netio_entry *it) { return user && it; }
static bool list(void *user, netio_entry_fn add, void *listing) { return user && add && listing; }
static void callback(void *user) { (void)user; }

static void on_call(void *user, const netio_call *call, netio_responder *responder) {
    (void)call;
    OK(netio_responder_defer(responder, user));
}

static netio_region *new_region(void) {
    netio_region *region;
    OK(netio_region_new(4096, &region));
    return region;
}

static netio_exposed *new_exposed(const netio_reactor *reactor) {
    netio_exposed *exposed;
    OK(netio_expose(reactor, new_region(), NETIO_ACCESS_READ, NULL, &exposed));
    return exposed;
}

static netio_pending *new_pending(const netio_reactor *reactor) {
    netio_pending *pending;
    OK(netio_exposed_revoke(new_exposed(reactor), &pending));
    return pending;
}

int main(void) {
    const char *url = "tcp://127.0.0.1:0", *name = "window", *value = "4", *cause = "none", *text = "1";
    char data[16] = "", *header = data, *key = data, *bound;
    uint64_t space[32];
    void *scratch = space;
    const netio_handler *handler = &(netio_handler){.on_event = on_event};
    const netio_tag_range *tags = &(netio_tag_range){1, 1};
    netio_config *config = test_config();
    netio_region *region = new_region();
    const netio_span *spans = &(netio_span){.region = region, .size = 1}, *span = spans;
    netio_reactor *reactor;
    netio_ring *ring;
    netio_inbox *inbox;
    netio_receiver *receiver;
    netio_publisher *publisher;
    netio_subscriber *subscriber;
    OK(netio_reactor_new(config, &reactor));
    OK(netio_ring_new(new_region(), &ring));
    OK(netio_inbox_new(reactor, &inbox));
    OK(netio_receiver_open(reactor, url, &receiver));
    OK(netio_publisher_open(reactor, url, NULL, &publisher));
    OK(netio_subscriber_new(reactor, NETIO_LOSSY, &subscriber));

    const netio_listener *plain;
    const netio_peer *peer;
    netio_sender *sender;
    netio_event *event;
    OK(netio_receiver_listener(receiver, &plain));
    OK(netio_listener_address(plain, &bound));
    OK(netio_sender_open(reactor, bound, &sender));
    OK(netio_string_free(bound));
    OK(netio_sender_peer(sender, &peer));
    while (netio_receiver_try_recv(receiver, &event)) OK(netio_reactor_poll(reactor, PATIENCE, NULL));

    netio_listener *listener;
    netio_rpc_client *client;
    netio_responder *responder = NULL;
    OK(netio_rpc_serve(reactor, url, on_call, &responder, NULL, &listener));
    OK(netio_listener_address(listener, &bound));
    OK(netio_rpc_client_open(reactor, bound, 1, &client));
    OK(netio_string_free(bound));
    while (netio_rpc_try_call(client, 1, NULL, 0, NULL, 0, PATIENCE, space))
        OK(netio_reactor_poll(reactor, PATIENCE, NULL));
    while (!responder) OK(netio_reactor_poll(reactor, PATIENCE, NULL));

    const char *urls[] = {url, url};
    netio_group *group;
    netio_exposed *exposed = new_exposed(reactor);
    netio_pending *pending = new_pending(reactor);
    netio_region_handle *handle = &(netio_region_handle){{0}};
    OK(netio_exposed_handle(exposed, handle));
    OK(netio_group_join(reactor, 1, 0, urls, 2, NULL, &group));

    const char *path = "absent";
    netio_options *options;
    netio_address *address, *other;
    netio_destinations *destinations;
    netio_destination *destination;
    OK(netio_options_new(&options));
    OK(netio_listener_address(plain, &bound));
    OK(netio_address_parse(bound, &address));
    OK(netio_string_free(bound));
    OK(netio_address_keep(address, &other));
    OK(netio_destinations_new(reactor, NULL, &destinations));
    OK(netio_destinations_open(destinations, address, options));
    OK(netio_destinations_get(destinations, address, &destination));

    netio_directory *directory;
    netio_observer *observer;
    netio_report *report;
    OK(netio_directory_folder(path, 0, &directory));
    OK(netio_publisher_observer(publisher, &observer));
    OK(netio_report_new(reactor, &report));

    char *coordinator_url;
    netio_dispatcher *dispatcher;
    netio_worker *worker;
    netio_coordinator *coordinator;
    netio_source *source;
    netio_builder *builder;
    netio_ledger *ledger;
    OK(netio_dispatcher_open(reactor, url, NULL, NULL, &dispatcher));
    OK(netio_dispatcher_address(dispatcher, &bound));
    OK(netio_worker_open(reactor, bound, 1, NULL, &worker));
    OK(netio_string_free(bound));
    OK(netio_dispatcher_ledger(dispatcher, &ledger));
    OK(netio_coordinator_open(reactor, url, 1, NULL, NULL, &coordinator));
    OK(netio_coordinator_address(coordinator, &coordinator_url));
    OK(netio_source_open(reactor, url, coordinator_url, 0, NULL, NULL, &source));
    OK(netio_builder_open(reactor, coordinator_url, NULL, &builder));

    const netio_call *call = &(netio_call){0};
    netio_region *next = new_region(), **first = scratch, **second = first + 1;
    netio_ring_producer *producer;
    netio_slots *slots;
    OK(netio_ring_producer_new(ring, &producer));
    OK(netio_slots_new(new_region(), 1024, 1, &slots));

#include "null_calls.h"
    OK(netio_worker_start_close(worker, 0));
    OK(netio_dispatcher_start_close(dispatcher, 0));
    OK(netio_builder_start_close(builder, 0));
    OK(netio_source_start_close(source, 0));
    OK(netio_coordinator_start_close(coordinator, 0));
    FAILS(NETIO_NULL_POINTER, "on_event", netio_listen(reactor, url, &(netio_handler){0}, scratch));
    FAILS(NETIO_NULL_POINTER, "region",
          netio_try_send_spans(sender, 0, 0, NULL, 0, &(netio_span){.size = 1}, 1, 0));
    EXPECT(calls > 200);

    // None of that has harmed the handles, and they outlive their reactor.
    OK(netio_responder_reply(responder, NULL, 0));
    OK(netio_reactor_free(reactor));
    GIVES(NETIO_CLOSED, netio_try_send(sender, 0, 0, data, 1));
    OK(netio_string_free(coordinator_url));
    OK(netio_ledger_free(ledger));
    OK(netio_builder_free(builder));
    OK(netio_source_free(source));
    OK(netio_coordinator_free(coordinator));
    OK(netio_worker_free(worker));
    OK(netio_dispatcher_free(dispatcher));
    OK(netio_report_free(report));
    OK(netio_observer_free(observer));
    OK(netio_directory_free(directory));
    OK(netio_destination_free(destination));
    OK(netio_destinations_free(destinations));
    OK(netio_address_free(other));
    OK(netio_address_free(address));
    OK(netio_options_free(options));
    OK(netio_group_free(group));
    OK(netio_pending_free(pending));
    OK(netio_exposed_free(exposed));
    OK(netio_responder_free(responder));
    OK(netio_listener_free(listener));
    OK(netio_rpc_client_free(client));
    OK(netio_sender_free(sender));
    OK(netio_receiver_free(receiver));
    OK(netio_event_free(event));
    OK(netio_subscriber_free(subscriber));
    OK(netio_publisher_free(publisher));
    OK(netio_inbox_free(inbox));
    OK(netio_slots_free(slots));
    OK(netio_ring_producer_free(producer));
    OK(netio_region_free(next));
    OK(netio_ring_free(ring));
    OK(netio_region_free(region));
    OK(netio_config_free(config));
}
