"""Cached, checksummed downloads through TFDS, without TensorFlow."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

from training.data.streams import first_line
from training.errors import UserError

CONNECT_AND_READ_TIMEOUTS = (3.0, 10.0)


def published_urls(name: str) -> dict[str, Any]:
    """Maps each of the set's URLs to TFDS's record of its size, checksum and file name."""
    import tensorflow_datasets as tfds

    return tfds.download.checksums.load_url_infos(tfds.core.tfds_path(f"url_checksums/{name}.txt"))


def fetch(name: str) -> dict[str, Path]:
    """Maps the publisher's name for each of the set's files to its cached copy."""
    import tensorflow_datasets as tfds

    urls = published_urls(name)
    cache = Path(tfds.core.constants.get_default_data_dir()) / "downloads"
    try:
        with _impatient_downloader():
            manager = tfds.download.DownloadManager(
                download_dir=cache, dataset_name=name, url_infos=urls
            )
            return {info.filename: Path(manager.download(url)) for url, info in urls.items()}
    except tfds.download.download_manager.NonMatchingChecksumError:
        cause = "a file arrived with the wrong SHA-256"
    except (OSError, tfds.download.DownloadError) as error:
        # The innermost error is the readable one, such as "Connection refused".
        while isinstance(inner := error.__cause__ or error.__context__, Exception):
            error = inner
        cause = first_line(error)
    raise UserError(
        f"cannot download {name} to {cache} ({cause}); "
        f"put {' '.join(urls)} in a folder and pass it as --data-dir"
    )


@contextmanager
def _impatient_downloader() -> Iterator[None]:
    """Left alone, TFDS retries for 204 s, never times out and draws bars for cached files."""
    from tensorflow_datasets.core.download import downloader
    from tensorflow_datasets.core.utils import tqdm_utils

    open_url = downloader._open_url

    @contextmanager
    def open_with_timeout(url: str, **options: Any) -> Iterator[Any]:
        with open_url(url, timeout=CONNECT_AND_READ_TIMEOUTS, **options) as response:
            print(f"Downloading {url}", file=sys.stderr)
            yield response

    with (
        mock.patch.multiple(downloader, MAX_RETRIES=0, _open_url=open_with_timeout),
        mock.patch.object(tqdm_utils, "_active", False),
    ):
        yield
