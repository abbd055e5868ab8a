"""Machine code is kept on disk, for the same model on the same processor."""

import stat
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnx_terms import X, build_model, noise, op
from processors import limit_to
from small_networks import residual_network
from support import assert_close, oracle

import qopt

DATA = {X: noise(2, 300)}


def dense(factor=1):
    """Its entry has about 0.4 MB."""
    return build_model([2, 300], [op("MatMul", X, noise(300, 320) * np.float32(factor / 20))])


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("QOPT_CACHE_DIR", str(tmp_path / "new/cache"))
    monkeypatch.delenv("QOPT_CACHE_MB")
    return tmp_path / "new/cache"


def list_entries(folder):
    """A file that is written again gets a new inode."""
    return {path: path.stat().st_ino for path in folder.glob("llvmcache-*")}


@pytest.mark.parametrize("target", ["onednn", "cuda"])
def test_a_second_run_compiles_nothing(tools, folder, target):
    path, _ = tools.quantize(dense(), DATA)
    expected = tools.run(path, DATA, "--target", target)
    entries = list_entries(folder)
    (entry,) = entries
    assert [stat.S_IMODE(p.stat().st_mode) for p in (folder, entry)] == [0o700, 0o600]
    assert_close(tools.run(path, DATA, "--target", target), expected)
    assert list_entries(folder) == entries


def test_weights_options_and_processor_are_in_the_key(tools, folder):
    path = tools.save(dense())
    tools.run(path, DATA)
    tools.run(path, DATA, "--target=llvm")
    tools.run(path, DATA, env=limit_to("SSE41"))
    path.write_bytes(dense(2).SerializeToString())
    assert_close(tools.run(path, DATA), oracle(dense(2), DATA))
    assert len(list_entries(folder)) == 4


def test_open_code_serves_other_shapes(tools, folder):
    path, seen = tools.save(residual_network()), []
    for shape in (1, 3, 8, 8), (2, 3, 9, 14):
        data = {X: noise(*shape)}
        assert_close(qopt.load(path).compile()(data), oracle(path, data))
        seen.append(list_entries(folder))
    assert seen[0] == seen[1] and len(seen[0]) == 1


def test_shapes_that_need_other_code_get_their_own_entry(tools, folder):
    path = tools.save(build_model(["n"], [op("TopK", X, [2], outputs=2)]))
    for length in 5, 6, 7, 6, 5:
        data = {X: noise(length)}
        assert_close(qopt.load(path).compile()(data), oracle(path, data))
    assert len(list_entries(folder)) == 3


def test_a_damaged_entry_is_replaced(tools, folder):
    path, expected = tools.save(dense()), oracle(dense(), DATA)
    tools.run(path, DATA)
    (entry,) = list_entries(folder)
    whole = entry.read_bytes()
    flipped = bytearray(whole)
    flipped[len(whole) // 2] ^= 0x40
    for damaged in b"", whole[:128], whole[:-1], b"\xff" * 4096, flipped:
        entry.write_bytes(damaged)
        assert_close(tools.run(path, DATA), expected)
        assert entry.read_bytes() == whole


def test_writers_can_race(tools, folder):
    path, data = tools.save(dense()), tools.save(DATA)
    with ThreadPoolExecutor(4) as pool:
        runs = list(pool.map(lambda _: tools.call("qopt-run", path, "--input", data), range(4)))
    assert len({(done.stdout, done.stderr) for done in runs}) == len(list_entries(folder)) == 1


def test_the_least_recently_used_entries_go(tools, folder):
    first, env = tools.save(dense()), {"QOPT_CACHE_MB": "1"}
    tools.run(first, DATA, env=env)
    kept = list_entries(folder).items()
    (folder / "notes.txt").write_text("not qopt's")
    for factor in 2, 3, 4:
        tools.run(dense(factor), DATA, env=env)
        tools.run(first, DATA, env=env)
    entries = list_entries(folder)
    assert sum(path.stat().st_size for path in entries) <= 1 << 20
    assert kept < entries.items() and (folder / "notes.txt").exists()


def test_it_can_be_turned_off(tools, folder):
    path, data = tools.save(dense()), tools.save(DATA)
    tools.run(path, data, env={"QOPT_CACHE_MB": "0"})
    assert not folder.exists()
    done = tools.start("qopt-run", path, "--input", data, env={"QOPT_CACHE_MB": "1G"})
    assert (done.returncode, "whole number of megabytes" in done.stderr) == (1, True)


def test_a_folder_that_others_can_write_to_is_not_used(tools, folder):
    folder.mkdir(parents=True)
    folder.chmod(0o777)
    tools.run(dense(), DATA)
    assert not list_entries(folder)


def test_a_warning_comes_each_time(tools, folder):
    path, data = tools.save(build_model([2, 2, 3, 3], [op("Conv", X, X)])), {X: noise(2, 2, 3, 3)}
    for _ in range(2):
        assert "slow" in tools.call("qopt-run", path, "--input", tools.save(data)).stderr
