import io
import json
import random
import zipfile

import numpy as np
import pytest

import rulewood as rw
from rulewood.models import file as model_file
from tests.support import mixed_table


@pytest.fixture
def saved(tmp_path):
    rw.C45Classifier(costs={("c0", "c1"): 3}).fit(*mixed_table(0)).save(tmp_path / "model.rwm")
    return tmp_path / "model.rwm"


def unpack(path):
    with zipfile.ZipFile(path) as archive:
        arrays = [np.load(io.BytesIO(archive.read(f"{n}.npy"))) for n in range(len(archive.namelist()) - 1)]
        return json.loads(archive.read("model.json")), arrays


def repack(path, document, arrays, *, signed):
    if signed:
        document.pop("checksum", None)
        document["checksum"] = model_file._checksum(model_file._text(document), arrays)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model.json", json.dumps(document))
        for position, array in enumerate(arrays):
            with archive.open(f"{position}.npy", "w") as stream:
                np.save(stream, array)


def test_parameters_come_back_and_the_bytes_repeat(saved, tmp_path):
    model = rw.load(saved)
    assert model.get_params() == rw.C45Classifier(costs={("c0", "c1"): 3}).get_params()
    model.save(tmp_path / "again.rwm")
    assert (tmp_path / "again.rwm").read_bytes() == saved.read_bytes()


def test_truncated_or_flipped_bytes_give_an_error_or_the_same_model(saved):
    whole, expected, rng = saved.read_bytes(), rw.load(saved).describe(), random.Random(0)
    for size in range(0, len(whole), 211):
        saved.write_bytes(whole[:size])
        with pytest.raises(rw.ModelFileError, match=r"model\.rwm"):
            rw.load(saved)
    for _ in range(180):
        damaged = bytearray(whole)
        damaged[rng.randrange(len(whole))] ^= 1 << rng.randrange(8)
        saved.write_bytes(damaged)
        try:
            assert rw.load(saved).describe() == expected
        except rw.ModelFileError as error:
            assert "model.rwm" in str(error)


def test_an_edited_file_is_refused(saved):
    document, arrays = unpack(saved)
    document["model"]["schema"]["target"] = "another"
    repack(saved, document, arrays, signed=False)
    with pytest.raises(rw.ModelFileError, match="altered"):
        rw.load(saved)


def test_a_pickled_array_is_never_unpickled(saved):
    document, arrays = unpack(saved)
    repack(saved, document, [np.array([print], dtype=object), *arrays[1:]], signed=False)
    with pytest.raises(rw.ModelFileError, match="unknown type"):
        rw.load(saved)
