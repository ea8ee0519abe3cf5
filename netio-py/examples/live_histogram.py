"""Draws a histogram of each channel's newest samples to a PNG, without ever slowing the run.

    python live_histogram.py --out live.png [URL]

Each message is one channel's 12-bit samples as uint16, and its tag is the channel. Without a URL,
the script starts an emulated digitizer. Keep the PNG open in a viewer that reloads it.
"""

import argparse
import os
import threading
import time
from pathlib import Path

import netio
import numpy
from matplotlib.figure import Figure
from numpy.typing import NDArray

EDGES = numpy.linspace(0, 4096, 129)


def digitize(publisher: netio.Publisher) -> None:
    """Publishes one run of four channels, each with a peak of its own."""
    chance, channels = numpy.random.default_rng(1), numpy.arange(4)
    with publisher:
        publisher.wait_subscribers(timeout=60)
        for _ in range(500):
            samples = chance.normal(700 + 800 * channels[:, None], 150, (4, 2000))
            publisher.publish_many(channels, samples.clip(0, 4095).astype("u2"))
            time.sleep(0.002)
        publisher.end_run(1)


def draw(histograms: dict[int, NDArray[numpy.intp]], path: Path) -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.add_subplot(xlabel="ADC counts", ylabel="samples in the newest message")
    for channel, counts in sorted(histograms.items()):
        axes.stairs(counts, EDGES, label=f"channel {channel}")
    figure.legend(loc="outside right upper")
    # A viewer never sees half a file.
    figure.savefig(partial := path.with_suffix(".partial"), format="png")
    os.replace(partial, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("url", nargs="?", help="the publisher")
    parser.add_argument("--out", type=Path, default=Path("live.png"))
    arguments = parser.parse_args()

    with netio.start() as net:
        if (url := arguments.url) is None:
            digitizer = net.publisher("tcp://127.0.0.1:0")
            threading.Thread(target=digitize, args=[digitizer], daemon=True).start()
            url = digitizer.address

        monitor = net.subscriber(latest=True)
        monitor.subscribe(url)
        histograms, drawn = {}, 0
        for page in monitor.run():
            for message in page:
                samples = numpy.frombuffer(message.data, "u2")
                histograms[message.tag] = numpy.histogram(samples, EDGES)[0]
            # Drawing is slow. Meanwhile, the publisher keeps only each channel's newest message.
            draw(histograms, arguments.out)
            drawn += len(page)
        print(f"{drawn} messages drawn, {monitor.dropped} skipped: see {arguments.out}")


if __name__ == "__main__":
    main()
