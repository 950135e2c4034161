"""An S3 bucket on loopback that makes up its keys, all of which hold the same small file."""

import asyncio
import io
import multiprocessing
import os
import re
import socket
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import parse_qsl, urlsplit

ROWS = 10
PER_FOLDER = 1000
PAGE = 1000
STAMP = b'ETag: "1"\r\nLast-Modified: Mon, 01 Jan 2024 00:00:00 GMT\r\n'


def key(file: int) -> str:
    return f"batch={file // PER_FOLDER:05}/sample-{file:08}.parquet"


class Bucket(asyncio.Protocol):
    def __init__(self, files: int, body: bytes) -> None:
        self.files, self.body, self.unread = range(files), body, b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.WriteTransport)
        self.transport = transport

    def data_received(self, data: bytes) -> None:
        *requests, self.unread = (self.unread + data).split(b"\r\n\r\n")
        for request in requests:
            target, size = request.split(b" ", 2)[1], len(self.body)
            if span := re.search(rb"\nrange: bytes=(\d+)-(\d+)", request):
                first, last = int(span[1]), int(span[2])
                head = b"206 OK\r\nContent-Range: bytes %d-%d/%d\r\n" % (first, last, size) + STAMP
                body = self.body[first : last + 1]
            else:
                head, body = (
                    b"200 OK\r\n",
                    self.listing(dict(parse_qsl(urlsplit(target.decode()).query))),
                )
            self.transport.write(
                b"HTTP/1.1 %sContent-Length: %d\r\n\r\n%s" % (head, len(body), body)
            )

    def listing(self, query: dict[str, str]) -> bytes:
        prefix = query.get("prefix", "")
        start = bisect_left(self.files, prefix, key=key)
        end = bisect_right(self.files, prefix + "\x7f", key=key)
        by_folder = "delimiter" in query and not prefix
        rest = range(
            int(query.get("continuation-token", start)), end, PER_FOLDER if by_folder else 1
        )
        folder = "<CommonPrefixes><Prefix>{}/</Prefix></CommonPrefixes>"
        file = (
            "<Contents><Key>{}</Key><LastModified>2024-01-01T00:00:00Z</LastModified>"
            f'<ETag>"1"</ETag><Size>{len(self.body)}</Size></Contents>'
        )
        items = [
            folder.format(key(at).split("/")[0]) if by_folder else file.format(key(at))
            for at in rest[:PAGE]
        ]
        items += [f"<NextContinuationToken>{at}</NextContinuationToken>" for at in rest[PAGE:][:1]]
        return f"<ListBucketResult>{''.join(items)}</ListBucketResult>".encode()


def serve(listener: socket.socket, files: int) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    body = io.BytesIO()
    others = {f"column_{at}": range(ROWS) for at in range(19)}
    pq.write_table(pa.table({"n": [3] * ROWS, **others}), body)
    loop = asyncio.new_event_loop()
    server = loop.create_server(lambda: Bucket(files, body.getvalue()), sock=listener, backlog=4096)
    loop.run_until_complete(server)
    loop.run_forever()


@contextmanager
def serving(files: int) -> Iterator[None]:
    """Serves that many files as `s3://generated/`, and points this process's children at them."""
    listener = socket.create_server(("127.0.0.1", 0), backlog=4096)
    os.environ.update(
        AWS_ENDPOINT_URL=f"http://127.0.0.1:{listener.getsockname()[1]}",
        AWS_ACCESS_KEY_ID="dummy",
        AWS_SECRET_ACCESS_KEY="dummy",
        AWS_REGION="us-east-1",
        AWS_EC2_METADATA_DISABLED="true",
        NO_PROXY="127.0.0.1",
        no_proxy="127.0.0.1",
    )
    server = multiprocessing.Process(target=serve, args=(listener, files))
    server.start()
    try:
        yield
    finally:
        server.kill()
        listener.close()
