// Mistakes get a code and a message, and the header's rules for threads and callbacks hold.
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "expect.h"

#define ANY_PORT "tcp://127.0.0.1:0"

static netio_config *config;

static void count(void *user) { ++*(atomic_int *)user; }
static void ignore(void *user, const netio_event *event) { (void)user, (void)event; }

static netio_sender *reach(netio_reactor *reactor, netio_receiver *receiver) {
    const netio_listener *listener;
    netio_sender *sender;
    char *address;
    OK(netio_receiver_listener(receiver, &listener));
    OK(netio_listener_address(listener, &address));
    OK(netio_sender_open(reactor, address, &sender));
    OK(netio_string_free(address));
    return sender;
}

static void a_bad_setting_is_named_and_changes_nothing(void) {
    netio_config *own = test_config();
    netio_reactor *reactor;
    FAILS(NETIO_INVALID_CONFIG, "page_sise", netio_config_set(own, "page_sise", "4k"));
    FAILS(NETIO_INVALID_CONFIG, "peer_timeout", netio_config_set(own, "peer_timeout", "5"));
    FAILS(NETIO_INVALID_CONFIG, "window", netio_config_set(own, "window", "-1"));
    FAILS(NETIO_INVALID_INPUT, "UTF-8", netio_config_set(own, "wait", "\xff"));
    FAILS(NETIO_INVALID_CONFIG, "too short", netio_config_set_key(own, "short", 5));
    OK(netio_reactor_start(own, &reactor));
    OK(netio_reactor_free(reactor));
    OK(netio_config_set(own, "window", "1"));
    FAILS(NETIO_INVALID_CONFIG, "window is 1", netio_reactor_start(own, &reactor));
    EXPECT(reactor == NULL);
    OK(netio_config_free(own));
}

static void release_runs_once_whether_or_not_the_call_works(void) {
    atomic_int released = 0;
    netio_handler handler = {.on_event = ignore, .user = &released, .release = count};
    netio_reactor *reactor;
    netio_listener *listener, *second;
    netio_region *region;
    char *address;
    OK(netio_reactor_start(config, &reactor));
    GIVES(NETIO_NULL_POINTER, netio_listen(NULL, ANY_PORT, &handler, &listener));
    GIVES(NETIO_NULL_POINTER, netio_listen(reactor, ANY_PORT, &handler, NULL));
    FAILS(NETIO_INVALID_ADDRESS, "udp", netio_listen(reactor, "udp://127.0.0.1:0", &handler, &second));
    GIVES(NETIO_NULL_POINTER, netio_region_wrap(NULL, 1, &released, count, &region));
    OK(netio_listen(reactor, ANY_PORT, &handler, &listener));
    OK(netio_listener_address(listener, &address));
    FAILS(NETIO_ADDRESS_IN_USE, address, netio_listen(reactor, address, &handler, &second));
    while (released < 5) sched_yield();
    EXPECT(released == 5);
    OK(netio_reactor_free(reactor));
    EXPECT(released == 6);
    OK(netio_listener_free(listener));
    OK(netio_string_free(address));
    EXPECT(released == 6);
}

static void *meddle(void *reactor) {
    int fd;
    GIVES(NETIO_WRONG_THREAD, netio_reactor_poll(reactor, 0, NULL));
    GIVES(NETIO_WRONG_THREAD, netio_reactor_drive(reactor));
    GIVES(NETIO_WRONG_THREAD, netio_reactor_fd(reactor, &fd));
    GIVES(NETIO_WRONG_THREAD, netio_reactor_shutdown(reactor, 0));
    GIVES(NETIO_WRONG_THREAD, netio_reactor_free(reactor));
    OK(netio_reactor_stop(reactor));
    return NULL;
}

static void only_its_own_thread_runs_or_ends_a_reactor(void) {
    netio_reactor *reactor;
    netio_receiver *receiver;
    netio_event *event;
    pthread_t other;
    OK(netio_reactor_new(config, &reactor));
    EXPECT(pthread_create(&other, NULL, meddle, reactor) == 0);
    OK(netio_reactor_run(reactor));
    EXPECT(pthread_join(other, NULL) == 0);
    OK(netio_receiver_open(reactor, ANY_PORT, &receiver));
    GIVES(NETIO_WOULD_DEADLOCK, netio_receiver_recv(receiver, NETIO_FOREVER, &event));
    GIVES(NETIO_EMPTY, netio_receiver_try_recv(receiver, &event));
    OK(netio_receiver_free(receiver));
    OK(netio_reactor_shutdown(reactor, NETIO_FOREVER));
    GIVES(NETIO_CLOSED, netio_reactor_poll(reactor, 0, NULL));
    GIVES(NETIO_CLOSED, netio_receiver_open(reactor, ANY_PORT, &receiver));
    OK(netio_reactor_free(reactor));

    OK(netio_reactor_start(config, &reactor));
    GIVES(NETIO_WRONG_THREAD, netio_reactor_run(reactor));
    OK(netio_reactor_free(reactor));
}

static void reenter(void *reactor) {
    GIVES(NETIO_WOULD_DEADLOCK, netio_reactor_poll(reactor, 0, NULL));
    GIVES(NETIO_WOULD_DEADLOCK, netio_reactor_shutdown(reactor, 0));
    GIVES(NETIO_WOULD_DEADLOCK, netio_reactor_free(reactor));
    OK(netio_reactor_stop(reactor));
}

static void a_callback_cannot_run_or_end_its_reactor(void) {
    netio_reactor *reactor;
    netio_watch *watch;
    OK(netio_reactor_new(config, &reactor));
    GIVES(NETIO_INVALID_INPUT, netio_watch_fd(reactor, -1, reenter, reactor, NULL, &watch));
    OK(netio_watch_after(reactor, NETIO_MILLISECOND, reenter, reactor, NULL, &watch));
    OK(netio_reactor_run(reactor));
    OK(netio_watch_free(watch));
    OK(netio_reactor_free(reactor));
}

static void a_wrong_send_is_refused_and_the_link_goes_on(void) {
    static char large[100001];
    netio_reactor *reactor;
    netio_receiver *receiver;
    netio_region *region;
    netio_event *event;
    void *space;
    OK(netio_reactor_start(config, &reactor));
    OK(netio_receiver_open(reactor, ANY_PORT, &receiver));
    OK(netio_region_new(100, &region));
    netio_sender *sender = reach(reactor, receiver);
    FAILS(NETIO_TOO_LARGE, "100001", netio_send(sender, 0, 0, large, sizeof large, PATIENCE));
    GIVES(NETIO_INVALID_INPUT, netio_try_send(sender, 0, 0, large, (size_t)-1));
    netio_span outside = {.region = region, .offset = 90, .size = SIZE_MAX};
    FAILS(NETIO_INVALID_INPUT, "100 bytes", netio_try_send_spans(sender, 0, 0, 0, 0, &outside, 1, 0));
    FAILS(NETIO_INVALID_INPUT, "no open reservation", netio_sender_commit(sender, 0, 0, 0));

    OK(netio_sender_wait_writable(sender, PATIENCE));
    OK(netio_sender_try_reserve(sender, 8, &space));
    memcpy(space, "reserved", 8);
    GIVES(NETIO_IN_USE, netio_try_send(sender, 0, 0, large, 1));
    GIVES(NETIO_IN_USE, netio_sender_try_reserve(sender, 8, &space));
    FAILS(NETIO_INVALID_INPUT, "9 bytes of 8", netio_sender_commit(sender, 0, 0, 9));
    OK(netio_sender_commit(sender, 7, 3, 7));
    OK(netio_sender_try_reserve(sender, 8, &space));
    OK(netio_sender_free(sender));

    OK(netio_receiver_recv(receiver, PATIENCE, &event));
    EXPECT(event->kind == NETIO_EVENT_CONNECTED);
    OK(netio_event_free(event));
    OK(netio_receiver_recv(receiver, PATIENCE, &event));
    const netio_message *message = event->messages;
    EXPECT(event->message_count == 1 && message->tag == 7 && message->status == 3);
    EXPECT(message->size == 7 && memcmp(message->data, "reserve", 7) == 0);
    OK(netio_event_free(event));
    OK(netio_receiver_recv(receiver, PATIENCE, &event));
    EXPECT(event->kind == NETIO_EVENT_CLOSED && event->totals->received == 1);
    EXPECT(event->message_count == 0 && event->error == NETIO_OK && !*event->error_message);
    OK(netio_event_free(event));
    OK(netio_region_free(region));
    OK(netio_receiver_free(receiver));
    OK(netio_reactor_free(reactor));
}

static void note(void *warnings, netio_log_level level, const char *line) {
    GIVES(NETIO_WOULD_DEADLOCK, netio_set_log(NETIO_LOG_OFF, NULL, NULL));
    EXPECT(level <= NETIO_LOG_WARN);
    if (strstr(line, "key")) count(warnings);
}

static void a_peer_without_the_key_is_refused_and_logged(void) {
    atomic_int warnings = 0;
    netio_config *locked = test_config();
    netio_reactor *server, *client;
    netio_receiver *receiver;
    GIVES(NETIO_INVALID_INPUT, netio_set_log(6, note, &warnings));
    OK(netio_set_log(NETIO_LOG_WARN, note, &warnings));
    OK(netio_config_set_key(locked, "0123456789abcdef", 16));
    OK(netio_config_set(locked, "window", "8"));  // This must not forget the key.
    OK(netio_reactor_start(locked, &server));
    OK(netio_reactor_start(config, &client));
    OK(netio_receiver_open(server, ANY_PORT, &receiver));
    netio_sender *sender = reach(client, receiver);
    FAILS(NETIO_REFUSED, "key", netio_send(sender, 0, 0, NULL, 0, PATIENCE));
    OK(netio_sender_free(sender));
    OK(netio_receiver_free(receiver));
    OK(netio_reactor_free(client));
    OK(netio_reactor_free(server));
    OK(netio_set_log(NETIO_LOG_OFF, NULL, NULL));
    EXPECT(warnings > 0);
    OK(netio_config_free(locked));
}

static void a_struct_from_an_older_or_newer_header_is_filled_exactly(void) {
    netio_reactor *reactor;
    struct {
        netio_counters known;
        uint64_t added;
    } both;
    OK(netio_reactor_new(config, &reactor));
    memset(&both, 0xff, sizeof both);
    OK(netio_reactor_get_counters(reactor, &both.known, offsetof(netio_counters, pool_free)));
    EXPECT(both.known.pool_pages == 2048 && both.known.pool_free == UINT64_MAX);
    OK(netio_reactor_get_counters(reactor, &both.known, sizeof both));
    EXPECT(both.known.pool_free == 2048 && both.added == 0);
    OK(netio_reactor_free(reactor));
}

static void every_code_has_words_of_its_own(void) {
    for (int code = 0; code <= NETIO_NOT_OPEN; code++)
        for (int other = -1; other < code; other++)
            EXPECT(strcmp(netio_status_text(code), netio_status_text(other)) != 0);
}

int main(int argc, char **argv) {
    EXPECT(argc == 2 && strcmp(argv[1], netio_version()) == 0);
    config = test_config();
    a_bad_setting_is_named_and_changes_nothing();
    release_runs_once_whether_or_not_the_call_works();
    only_its_own_thread_runs_or_ends_a_reactor();
    a_callback_cannot_run_or_end_its_reactor();
    a_wrong_send_is_refused_and_the_link_goes_on();
    a_peer_without_the_key_is_refused_and_logged();
    a_struct_from_an_older_or_newer_header_is_filled_exactly();
    every_code_has_words_of_its_own();
    OK(netio_config_free(config));
}
