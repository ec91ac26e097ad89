"""Two processes on the loopback interface, against one."""

import os
import socket
import subprocess
import sys

import numpy as np
import pytest

from tests.training import distributed_job

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")


def torchrun(folder, *mode):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    command += [f"--master-port={port}", distributed_job.__file__, folder, *mode]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    return subprocess.run(command, capture_output=True, text=True, timeout=100, env=environment)


@pytest.mark.slow
def test_two_processes_match_one_through_a_crash(tmp_path):
    (alone := tmp_path / "alone").mkdir()
    distributed_job.train(alone)
    crashed = torchrun(tmp_path, "crash")
    assert crashed.returncode != 0
    assert crashed.stdout.startswith("epoch 1\nepoch 2\n")
    resumed = torchrun(tmp_path)
    assert resumed.returncode == 0, resumed.stderr
    assert int(resumed.stdout.split()[1]) >= 3
    with (
        np.load(alone / "rank-0.npz") as expected,
        np.load(tmp_path / "rank-0.npz") as a,
        np.load(tmp_path / "rank-1.npz") as b,
    ):
        assert 5 < len(expected["loss"]) < 100
        for name in expected:
            np.testing.assert_allclose(a[name], expected[name], atol=1e-4, err_msg=name)
            np.testing.assert_array_equal(a[name], b[name])


@pytest.mark.slow
def test_processes_with_different_data_are_refused(tmp_path):
    assert "the same data and options" in torchrun(tmp_path, "own-data").stderr
