// A child of fork gets errors from its parent's handles, and freeing them leaves the parent alone.
#define _POSIX_C_SOURCE 200809L
#include <sys/wait.h>
#include <unistd.h>

#include "expect.h"

int main(void) {
    netio_config *config = test_config();
    netio_reactor *reactor;
    netio_receiver *receiver;
    const netio_listener *listener;
    netio_sender *sender;
    netio_destinations *destinations;
    netio_publisher *publisher;
    netio_subscriber *subscriber;
    netio_address *address;
    netio_event *event;
    netio_totals totals;
    char *url;
    int fd, status;
    OK(netio_reactor_start(config, &reactor));
    OK(netio_receiver_open(reactor, "tcp://127.0.0.1:0", &receiver));
    OK(netio_receiver_listener(receiver, &listener));
    OK(netio_listener_address(listener, &url));
    OK(netio_address_parse(url, &address));
    OK(netio_sender_open(reactor, url, &sender));
    OK(netio_destinations_new(reactor, NULL, &destinations));
    OK(netio_destinations_open(destinations, address, NULL));
    OK(netio_publisher_open(reactor, "tcp://127.0.0.1:0", NULL, &publisher));
    OK(netio_subscriber_new(reactor, NETIO_LOSSLESS, &subscriber));
    OK(netio_send(sender, 0, 0, "a", 1, PATIENCE));
    OK(netio_destinations_send(destinations, address, 0, 0, "a", 1, PATIENCE));

    const pid_t child = fork();
    EXPECT(child >= 0);
    if (child == 0) {
        netio_sender *other;
        GIVES(NETIO_CLOSED, netio_try_send(sender, 0, 0, "b", 1));
        GIVES(NETIO_CLOSED, netio_destinations_try_send(destinations, address, 0, 0, "b", 1));
        GIVES(NETIO_CLOSED, netio_receiver_recv(receiver, PATIENCE, &event));
        GIVES(NETIO_CLOSED, netio_receiver_fd(receiver, &fd));
        GIVES(NETIO_CLOSED, netio_sender_open(reactor, url, &other));
        GIVES(NETIO_CLOSED, netio_try_publish(publisher, 0, 0, "b", 1));
        GIVES(NETIO_CLOSED, netio_subscriber_recv(subscriber, PATIENCE, &event));
        FAILS(NETIO_CLOSED, "forked", netio_reactor_shutdown(reactor, PATIENCE));
        OK(netio_publisher_free(publisher));
        OK(netio_subscriber_free(subscriber));
        OK(netio_sender_free(sender));
        OK(netio_destinations_free(destinations));
        OK(netio_receiver_free(receiver));
        OK(netio_reactor_free(reactor));
        _Exit(0);
    }
    EXPECT(waitpid(child, &status, 0) == child && status == 0);

    OK(netio_send(sender, 0, 0, "c", 1, PATIENCE));
    OK(netio_destinations_send(destinations, address, 0, 0, "c", 1, PATIENCE));
    for (size_t received = 0; received < 4; netio_event_free(event)) {
        OK(netio_receiver_recv(receiver, PATIENCE, &event));
        OK(event->error);
        received += event->message_count;
    }
    OK(netio_sender_close(sender, PATIENCE));
    OK(netio_destinations_close(destinations, address, PATIENCE, &totals, sizeof totals));
    EXPECT(totals.delivered == 2);
    OK(netio_reactor_free(reactor));
}
