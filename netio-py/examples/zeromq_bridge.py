"""Passes a detector's ZeroMQ PUSH stream to a farm of netio workers.

    python zeromq_bridge.py [--detector ZMQ_URL --listen NETIO_URL]

The detector sends a series: a start message, its frames, and an end message. The first part of each
is JSON, and a frame's second part is its pixels. A plain PUSH socket would give the start and the
end to one worker each, and would lose the frames of a worker that dies. Here a series is a run, so
every worker sees both markers, and a frame is kept until a worker has finished with it.

Without --detector, the script starts an emulated detector and three workers, each in a process.
"""

import argparse
import json
import multiprocessing

import netio
import numpy
import zmq


def bridge(stream: zmq.Socket[bytes], farm: netio.Dispatcher) -> None:
    """Passes on one series."""
    series, before = None, farm.counts()
    while True:
        first, *rest = stream.recv_multipart(copy=False)
        header = json.loads(first.bytes)
        if header["type"] == "start":
            series = header["series"]
            layout = {"shape": header["shape"], "dtype": header["dtype"]}
            farm.begin_run(series, json.dumps(layout).encode())
        elif series is None:
            print(f"skipped {header}, since its series began before the bridge did")
        elif header["type"] == "frame":
            # This waits while the farm is behind, which in turn holds back the detector.
            farm.offer(header["frame"], rest[0].buffer, copy=False)
        elif header["type"] == "end":
            farm.end_run()
            now = farm.wait_settled()
            done, failed = now.done - before.done, now.failed - before.failed
            print(f"series {series}: {done + failed} frames, {done} done, {failed} failed")
            return


def work(name: str, url: str) -> None:
    """One of the farm. It checks the emulated detector's pattern, in place of real analysis."""
    with netio.start(name=name) as net:
        worker, checked = net.worker(url), 0
        for item in worker.run(timeout=60):
            with item:
                layout = json.loads(worker.run_info)
                image = numpy.frombuffer(item.data, layout["dtype"]).reshape(layout["shape"])
                if not (image == item.tag).all():
                    raise ValueError(f"frame {item.tag} is damaged")
                checked += 1
        print(f"{name}: {checked} frames checked")


def detect(url: str) -> None:
    """An emulated detector."""
    with zmq.Context() as context, context.socket(zmq.PUSH) as stream:
        stream.connect(url)
        stream.send_json({"type": "start", "series": 1, "shape": [512, 512], "dtype": "u2"})
        for frame in range(200):
            stream.send_json({"type": "frame", "frame": frame}, zmq.SNDMORE)
            stream.send(numpy.full((512, 512), frame, "u2").data)
        stream.send_json({"type": "end", "series": 1})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--detector", help="where the detector's PUSH socket is bound")
    parser.add_argument("--listen", default="tcp://127.0.0.1:0", help="where workers join")
    arguments = parser.parse_args()

    with netio.start() as net, zmq.Context() as context, context.socket(zmq.PULL) as stream:
        farm = net.dispatcher(arguments.listen)
        print(f"listening on {farm.address}", flush=True)
        if arguments.detector:
            stream.connect(arguments.detector)
            while True:
                bridge(stream, farm)

        stream.bind("tcp://127.0.0.1:*")
        start = multiprocessing.get_context("spawn").Process
        processes = [start(target=work, args=[f"worker {n}", farm.address]) for n in range(3)]
        processes.append(start(target=detect, args=[stream.getsockopt_string(zmq.LAST_ENDPOINT)]))
        for process in processes:
            process.start()
        farm.wait_workers(3, timeout=60)
        bridge(stream, farm)
        for process in processes:
            process.join()


if __name__ == "__main__":
    main()
