# SPDX-License-Identifier: GPL-2.0
"""Python's three ways to talk to a child. They share a process, which is slow to start."""

import asyncio
import fcntl
import multiprocessing
import os
import subprocess
import zlib
from pathlib import Path

DATA = Path(os.environ["DATA"]).read_bytes()


def use_subprocess():
    result = subprocess.run(["tee", "/dev/stderr"], input=DATA, capture_output=True, check=True)
    assert result.stdout == result.stderr == DATA

    with subprocess.Popen(["cksum"], stdin=subprocess.PIPE, pipesize=200_000) as child:
        print(fcntl.fcntl(child.stdin, fcntl.F_GETPIPE_SZ), flush=True)
        child.stdin.write(DATA)

    # The child reports a failed exec through a pipe.
    try:
        subprocess.run(["no-such-program"], check=True)
    except FileNotFoundError as error:
        print(error)


def use_multiprocessing():
    context = multiprocessing.get_context("fork")
    reader, writer = context.Pipe(duplex=False)
    child = context.Process(target=writer.send_bytes, args=(DATA,))
    child.start()
    assert reader.recv_bytes() == DATA
    child.join()
    reader.close()

    with context.Pool(3) as pool:
        print(pool.map(zlib.crc32, [DATA[start::8] for start in range(8)], chunksize=1))


async def echo_through_cat():
    pipe = asyncio.subprocess.PIPE
    child = await asyncio.create_subprocess_exec("cat", stdin=pipe, stdout=pipe)
    output, _ = await child.communicate(DATA)
    return zlib.crc32(output), child.returncode


async def use_asyncio():
    print(await asyncio.gather(echo_through_cat(), echo_through_cat()))


use_subprocess()
use_multiprocessing()
asyncio.run(use_asyncio())
