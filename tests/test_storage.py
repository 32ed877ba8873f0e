import json
import os
from collections import namedtuple
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import funcnet as fn

WEIGHTS = {"w": (np.float32([[1, 2]]), [0.1, 3, np.float32(2), -np.inf]), (1, "é"): None, 2: {}}


def test_structure_and_types_come_back_exactly(tmp_path):
    fn.save(tmp_path / "w", WEIGHTS)
    assert repr(fn.load(tmp_path / "w")) == repr(WEIGHTS)
    assert os.listdir(tmp_path) == ["w"]


def test_a_state_saved_in_format_1_opens_and_goes_on():
    state = fn.load(Path(__file__).with_name("state-format-1.npz"))
    assert (state.epoch, state.step, state.seed, state.best_epoch) == (1, 1, 7, 1)
    assert (state.loss, state.validation_loss, state.best_loss) == (9, 2.25, 2.25)
    assert repr(state.weights) == repr(state.best_weights) == repr({"w": np.float32([1.5])})
    assert_array_equal(state.memory[0]["velocity"], [-6])
    assert (state.first_loss, state.columns) == (9, (("x",), None))
    optimizer = fn.sgd(0.25, momentum=0.5)
    result = fn.fit(
        lambda p: fn.make_neuron(p["w"]), state, [[1]], [3], epochs=1, optimizer=optimizer
    )
    assert_array_equal(result.weights["w"], [3])


@pytest.mark.parametrize("value", [abs, np.array([None]), namedtuple("Pair", "a b")(1, 2)])
def test_what_would_not_come_back_is_refused(tmp_path, value):
    with pytest.raises(TypeError, match="Expected a State"):
        fn.save(tmp_path / "w", [value])


@pytest.mark.parametrize("failure", [OSError, KeyboardInterrupt])
def test_a_failed_save_leaves_the_old_file_whole(tmp_path, monkeypatch, failure):
    def half_written(file, **arrays):
        file.write(b"PK")
        raise failure

    fn.save(tmp_path / "w", 1.0)
    monkeypatch.setattr(np, "savez", half_written)
    with pytest.raises(failure):
        fn.save(tmp_path / "w", 2.0)
    assert (fn.load(tmp_path / "w"), os.listdir(tmp_path)) == (1.0, ["w"])


@pytest.mark.skipif(os.name == "nt", reason="uses POSIX links and permissions")
def test_saving_again_keeps_a_link_and_a_files_permissions(tmp_path):
    (tmp_path / "private").touch(0o600)
    (tmp_path / "link").symlink_to("private")
    fn.save(tmp_path / "link", 1.0)
    assert fn.load(tmp_path / "private") == 1.0
    assert (tmp_path / "private").stat().st_mode & 0o777 == 0o600


def test_no_damage_gives_a_wrong_value(tmp_path):
    fn.save(path := tmp_path / "w", WEIGHTS)
    whole = path.read_bytes()
    for i in range(len(whole)):
        for damaged in (whole[:i], whole[:i] + bytes([whole[i] ^ 1]) + whole[i + 1 :]):
            path.write_bytes(damaged)
            try:
                assert repr(fn.load(path)) == repr(WEIGHTS)
            except ValueError as error:
                assert "damaged" in str(error)


class Trap:
    def __reduce__(self):
        return pytest.fail, ("loading ran code",)


def header(version, value):
    return np.array(json.dumps({"version": version, "value": value}).encode())


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"w": np.ones(2)}, "another kind"),
        ({"funcnet": header(2, ["new", 0])}, "Upgrade"),
        ({"funcnet": header(1, ["array", "w"]), "w": np.array([Trap()])}, "another kind"),
    ],
)
def test_foreign_and_newer_files_are_refused(tmp_path, arrays, words):
    np.savez(tmp_path / "w.npz", **arrays)
    with pytest.raises(ValueError, match=words):
        fn.load(tmp_path / "w.npz")
