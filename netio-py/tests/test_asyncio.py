"""Every pattern from one event loop."""

import asyncio
import contextlib
import os

import netio
import numpy
import pytest
from helpers import ANY_PORT, PATIENCE, contents


def run(coroutine):
    return asyncio.run(asyncio.wait_for(coroutine, PATIENCE))


async def gather_tags(endpoint):
    return [tag async for page in endpoint.run() for tag in page.tags.tolist()]


def test_one_thread_publishes_and_subscribes_through_a_full_link(url):
    async def main():
        async with netio.start() as net:
            publisher, subscriber = net.publisher(url()), net.subscriber()
            subscriber.subscribe(publisher.address)
            await asyncio.gather(
                subscriber.wait_confirmed_async(), publisher.wait_subscribers_async()
            )
            tags = asyncio.create_task(gather_tags(subscriber))
            for tag in range(200):
                assert await publisher.publish_async(tag, bytes(100_000))
            await publisher.publish_many_async(range(200, 400), numpy.zeros((200, 100_000), "u1"))
            await publisher.end_run_async(1)
            assert await tags == list(range(400))

    run(main())


def test_many_waiting_endpoints_take_no_thread(net):
    async def main():
        threads = set(os.listdir("/proc/self/task"))
        receivers = [net.receiver(ANY_PORT) for _ in range(50)]
        waiting = [asyncio.create_task(gather_tags(receiver)) for receiver in receivers]
        async with net.destinations() as table:
            for tag, receiver in enumerate(receivers):
                await table.open(receiver.address).send_async(tag, b"")
            assert set(os.listdir("/proc/self/task")) <= threads
        assert await asyncio.gather(*waiting) == [[tag] for tag in range(50)]

    run(main())


def test_cancelled_receives_and_sends_lose_and_repeat_nothing(net, url):
    async def insist(attempt):
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(0.0005):
                    return await attempt()

    async def send(sender):
        for tag in range(300):
            await insist(lambda tag=tag: sender.send_async(tag, bytes(100_000)))
        return await sender.close_async(PATIENCE)

    async def main():
        receiver, tags = net.receiver(url()), []
        sending = asyncio.create_task(send(net.sender(receiver.address)))
        while len(tags) < 300:
            if isinstance(item := await insist(receiver.recv_async), netio.Page):
                tags += [tag for tag, *_ in contents([item])]
        assert (tags, (await sending).delivered) == (list(range(300)), 300)

    run(main())


def test_a_task_that_never_has_to_wait_still_lets_others_run(net):
    async def main():
        publisher, other = net.publisher(ANY_PORT), asyncio.create_task(asyncio.sleep(0.01))
        for _ in range(10_000_000):
            await publisher.publish_async(0, b"")
            if other.done():
                return
        pytest.fail("the other task never ran")

    run(main())


def test_calls_run_side_by_side_and_a_cancelled_one_frees_its_place(net, url):
    async def main():
        server, together = net.rpc_server(url()), asyncio.Barrier(4)

        async def meet(data):
            await together.wait()
            return data

        methods = {1: meet, 2: lambda _: asyncio.sleep(PATIENCE)}
        serving = asyncio.create_task(server.serve_async(methods))
        async with net.rpc_client(server.address, depth=4) as client:
            for _ in range(6):
                with pytest.raises(TimeoutError):
                    await asyncio.wait_for(client.call_async(2), 0.02)
            sent = [b"%d" % number for number in range(40)]
            assert await asyncio.gather(*(client.call_async(1, it) for it in sent)) == sent
        serving.cancel()

    run(main())


def test_work_and_events_are_awaited(net):
    async def settle(member):
        return len([claimed.done() async for claimed in member.run()])

    async def main():
        dispatcher = net.dispatcher(ANY_PORT, memory="1MiB")
        coordinator = net.coordinator(ANY_PORT, sources=1)
        members = net.worker(dispatcher.address), net.event_builder(coordinator.address)
        settling = asyncio.gather(*map(settle, members))
        async with dispatcher, net.event_source(ANY_PORT, coordinator.address, 0) as source:
            for number in range(50):
                assert await dispatcher.offer_async(0, bytes(100_000)) == number
                await source.add_async(number, b"hits")
            assert (await dispatcher.wait_settled_async()).done == 50
        assert (await coordinator.wait_ended_async()).complete == 50
        assert await settling == [50, 50]

    run(main())
