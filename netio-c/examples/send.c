// Sends standard input to a receiver, in messages of 1,000 bytes.
// Usage: send URL [SETTING VALUE]...
#include <inttypes.h>
#include <netio.h>
#include <stdio.h>

int main(int argc, char **argv) {
    if (argc % 2) return fputs("usage: send URL [SETTING VALUE]...\n", stderr), 2;
    const uint64_t patience = 60 * NETIO_SECOND;
    netio_config *config = NULL;
    netio_reactor *reactor = NULL;
    netio_sender *sender = NULL;
    char data[1000];
    size_t size;
    uint64_t tag = 0;

    netio_status status = netio_config_new(&config);
    for (int i = 2; !status && i < argc; i += 2)
        status = netio_config_set(config, argv[i], argv[i + 1]);
    if (!status) status = netio_reactor_start(config, &reactor);
    if (!status) status = netio_sender_open(reactor, argv[1], &sender);
    while (!status && (size = fread(data, 1, sizeof data, stdin)) > 0)
        status = netio_send(sender, tag++, 0, data, size, patience);
    if (!status) status = netio_sender_close(sender, patience);

    if (status) fprintf(stderr, "send: %s\n", netio_last_error());
    else if (ferror(stdin)) fputs("send: cannot read the input\n", stderr);
    else printf("%" PRIu64 " messages delivered\n", tag);
    netio_sender_free(sender);
    netio_reactor_free(reactor);
    netio_config_free(config);
    return status || ferror(stdin);
}
