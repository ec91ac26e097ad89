"""Data sets known by name. Downloads are checked against their published sums, and cached."""

import os
from dataclasses import dataclass

import numpy as np

from lamella.datasets.dataset import Dataset
from lamella.datasets.idx import FILES, read_idx_folder


@dataclass(frozen=True)
class Download:
    url: str
    sums: tuple[str, str, str, str]  # in the order of idx.FILES


DOWNLOADS = {
    "mnist": Download(
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        (
            "md5:f68b3c2dcbeaaa9fbdd348bbdeb94873",
            "md5:d53e105ee54ea40749a09fcbcd1e9432",
            "md5:9fb629c4189551a2d022fa330f9573f3",
            "md5:ec29112dd5afa0611ce80d1b7f02629c",
        ),
    ),
    "fashion-mnist": Download(
        "https://storage.googleapis.com/tensorflow/tf-keras-datasets/",
        (
            "sha256:3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84",
            "sha256:a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845",
            "sha256:346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073",
            "sha256:67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5",
        ),
    ),
}
NAMES = ("digits", *DOWNLOADS)


def digits() -> Dataset:
    """scikit-learn's 1,797 images of 8 by 8, with their grey levels of 0 to 16 stretched to 0 to 255."""
    from sklearn.datasets import load_digits

    bunch = load_digits()
    return Dataset(np.round(bunch.images * (255 / 16)).astype(np.uint8), bunch.target)


def download(name: str) -> Dataset:
    """From the cache (LAMELLA_DATA, or the system's). A file that is missing or damaged is fetched."""
    import pooch

    source = DOWNLOADS[name]
    registry = {f"{file}.gz": digest for file, digest in zip(FILES, source.sums, strict=True)}
    cache = pooch.create(
        [os.environ.get("LAMELLA_DATA") or pooch.os_cache("lamella"), name], source.url, registry=registry
    )
    for file in registry:
        try:
            cache.fetch(file)
        except (OSError, ValueError) as error:
            cause = "it does not match its published checksum" if "hash" in str(error) else type(error).__name__
            raise OSError(
                f"Could not download {source.url}{file} ({cause}). If you have the four IDX files, "
                f"give their folder in place of the name: lamella train path/to/{name}"
            ) from error
    return read_idx_folder(cache.abspath)
