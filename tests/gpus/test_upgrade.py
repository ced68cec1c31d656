"""A store in which a release had rejected sound CUDA configs."""

import lzma

from tests.gpu_stand_in import RTX_3090
from tests.support.logged import entries
from tests.support.record_store import STORES

LAYERS = ["conv2d:1x8x6x6,8x8x3x3,padding=1", "batch_matmul:2x32x32,2x32x32,dtype=float16"]


def test_its_winograd_and_tensor_core_configs_compete_again(cluster, stand_in):
    def served():
        return {entry["input"][1] for entry in entries(cluster.client.device_log("cuda-rtx-3090"))}

    cluster.data_dir.mkdir()
    stored = lzma.decompress((STORES / "format-2/cuda.db.xz").read_bytes())
    (cluster.data_dir / "tunehub.db").write_bytes(stored)
    cluster.start_server()
    before = served()
    assert before == {"conv2d_nchw.cuda", "batch_matmul.cuda", "conv2d_NCHWc_int8.cuda"}
    cluster.start_worker("--kind", "cuda", **stand_in(RTX_3090).variables)

    job = cluster.tune(*LAYERS, trials=2)

    assert [(w.new_trials, w.failures, bool(w.speedup)) for w in job.workloads] == [
        (0, {}, True)
    ] * 2
    assert served() - before == {"conv2d_nchw_winograd.cuda", "batch_matmul_tensorcore.cuda"}
